# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'memory_room.c',
  'seccomp.c',
)
