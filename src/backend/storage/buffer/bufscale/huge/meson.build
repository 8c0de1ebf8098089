# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'collapse.c',
  'huge_segment.c',
  'huge_system.c',
)
