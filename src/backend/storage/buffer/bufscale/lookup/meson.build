# Copyright (c) 2026, the bufscale contributors

backend_sources += files(
  'hint_lookup.c',
  'miss_locks.c',
  'moves.c',
)

# The scan of fingerprints is written to be vectorized.
backend_link_with += static_library('fingerprints_backend_lib',
  'fingerprints.c',
  dependencies: backend_build_deps,
  kwargs: internal_lib_args,
  c_args: vectorize_cflags,
)
