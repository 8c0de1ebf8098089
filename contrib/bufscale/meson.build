# Copyright (c) 2026, the bufscale contributors

bufscale_sources = files(
  'advice_view.c',
  'bufscale.c',
  'counters.c',
  'metrics.c',
  'relations.c',
  'warm.c',
)

if host_system == 'windows'
  bufscale_sources += rc_lib_gen.process(win32ver_rc, extra_args: [
    '--NAME', 'bufscale',
    '--FILEDESC', 'bufscale - views of the partitioned buffer manager',])
endif

bufscale = shared_module('bufscale',
  bufscale_sources,
  kwargs: contrib_mod_args,
)
contrib_targets += bufscale

install_data(
  'bufscale--1.0.sql',
  'bufscale--1.0--1.1.sql',
  'bufscale--1.1--1.2.sql',
  'bufscale--1.2--1.3.sql',
  'bufscale--1.3--1.4.sql',
  'bufscale.control',
  kwargs: contrib_data_args,
)

tests += {
  'name': 'bufscale',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'regress': {
    'sql': [
      'bufscale',
    ],
  },
}
