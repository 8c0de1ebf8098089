# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'advice.c',
  'model_hotcold.c',
  'models.c',
  'sample_queue.c',
  'sampling.c',
)
