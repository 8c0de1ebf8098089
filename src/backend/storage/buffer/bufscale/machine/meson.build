# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'huge_system.c',
  'memory_system.c',
  'numa_choice.c',
  'numa_system.c',
  'seccomp.c',
)
