# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'numa_choice.c',
  'numa_layout.c',
  'numa_placement.c',
  'numa_system.c',
  'proc_pinning.c',
  'proc_placement.c',
)
