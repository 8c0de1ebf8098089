# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'block_memory.c',
  'freelists.c',
  'hands.c',
  'huge_segment.c',
  'numa_layout.c',
  'numa_placement.c',
  'partitions.c',
  'sizes.c',
)
