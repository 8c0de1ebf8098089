# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'clock.c',
  'hotcold.c',
  'hotcold_balance.c',
  'hotcold_ghosts.c',
  'policies.c',
)
