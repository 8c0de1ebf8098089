# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'fingerprints.c',
  'hint_lookup.c',
  'miss_locks.c',
  'passes.c',
)
