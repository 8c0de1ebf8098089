# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'disk_waits.c',
  'page_copies.c',
  'read_hints.c',
)
