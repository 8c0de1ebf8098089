# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'queues.c',
  'search.c',
)
