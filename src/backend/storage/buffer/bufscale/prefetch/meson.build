# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'miss_prefetch.c',
  'scan_prefetch.c',
)
