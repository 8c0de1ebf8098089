# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'hotpage_heat.c',
  'hotpage_holds.c',
)
