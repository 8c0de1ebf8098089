# Copyright (c) 2026, the bufscale contributors

tests += {
  'name': 'snapshot_reuse',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'env': {
      'enable_injection_points': get_option('injection_points') ? 'yes' : 'no',
    },
    'tests': [
      't/001_races.pl',
    ],
  },
}
