# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'proc_pinning.c',
  'proc_placement.c',
)
