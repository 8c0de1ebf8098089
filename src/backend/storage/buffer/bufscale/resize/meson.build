# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'block_memory.c',
  'draining.c',
  'guard.c',
  'memory_system.c',
  'moves.c',
  'resize.c',
  'sizes.c',
)
