# Copyright (c) 2026, the bufscale contributors

test_page_checksum_sources = files(
  'test_page_checksum.c',
)

if host_system == 'windows'
  test_page_checksum_sources += rc_lib_gen.process(win32ver_rc, extra_args: [
    '--NAME', 'test_page_checksum',
    '--FILEDESC', 'test_page_checksum - test code for page checksums',])
endif

test_page_checksum = shared_module('test_page_checksum',
  test_page_checksum_sources,
  kwargs: pg_test_mod_args,
)
test_install_libs += test_page_checksum

test_install_data += files(
  'test_page_checksum.control',
  'test_page_checksum--1.0.sql',
)

tests += {
  'name': 'test_page_checksum',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'tests': [
      't/001_page_checksum.pl',
    ],
  },
}
