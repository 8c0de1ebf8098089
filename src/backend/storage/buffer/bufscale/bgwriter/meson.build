# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'cleaning.c',
  'collapse.c',
  'draining.c',
  'feeding.c',
  'resize.c',
)
