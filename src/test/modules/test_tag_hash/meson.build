# Copyright (c) 2026, the bufscale contributors

test_tag_hash_sources = files(
  'test_tag_hash.c',
)

if host_system == 'windows'
  test_tag_hash_sources += rc_lib_gen.process(win32ver_rc, extra_args: [
    '--NAME', 'test_tag_hash',
    '--FILEDESC', 'test_tag_hash - test code for the hash of buffer tags',])
endif

test_tag_hash = shared_module('test_tag_hash',
  test_tag_hash_sources,
  kwargs: pg_test_mod_args,
)
test_install_libs += test_tag_hash

test_install_data += files(
  'test_tag_hash.control',
  'test_tag_hash--1.0.sql',
)

tests += {
  'name': 'test_tag_hash',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_tag_hash.pl',
    ],
  },
}
