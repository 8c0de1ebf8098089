# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'keep_buffers.c',
  'keep_files.c',
)
