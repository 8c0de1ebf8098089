# Copyright (c) 2026, the bufscale contributors

test_bufscale_sources = files(
  'test_advice.c',
  'test_buf_numa.c',
  'test_buffers.c',
  'test_check.c',
  'test_guess.c',
  'test_hash.c',
  'test_hotpage.c',
  'test_huge.c',
  'test_lookup.c',
  'test_lsn.c',
  'test_prefetch.c',
  'test_readahead.c',
  'test_relscan.c',
  'test_resize.c',
)

if host_system == 'windows'
  test_bufscale_sources += rc_lib_gen.process(win32ver_rc, extra_args: [
    '--NAME', 'test_bufscale',
    '--FILEDESC', 'test_bufscale - test code for the bufscale patches',])
endif

test_bufscale = shared_module('test_bufscale',
  test_bufscale_sources,
  kwargs: pg_test_mod_args,
)
test_install_libs += test_bufscale

test_install_data += files(
  'test_bufscale.control',
  'test_bufscale--1.0.sql',
)

tests += {
  'name': 'test_bufscale',
  'sd': meson.current_source_dir(),
  'bd': meson.current_build_dir(),
  'tap': {
    'env': {
       'enable_injection_points': get_option('injection_points') ? 'yes' : 'no',
    },
    'tests': [
      't/001_hash_freelists.pl',
      't/002_partitions.pl',
      't/003_freelists.pl',
      't/004_clock.pl',
      't/005_bgwriter.pl',
      't/006_evict_lock.pl',
      't/007_numa.pl',
      't/009_lookup.pl',
      't/011_numa_layout.pl',
      't/012_numa_procs.pl',
      't/013_numa_pin.pl',
      't/020_drop.pl',
      't/021_drop_races.pl',
      't/022_drop_recovery.pl',
      't/023_prefetch_index.pl',
      't/024_prefetch_heap.pl',
      't/025_guess.pl',
      't/029_version.pl',
      't/030_bounded_search.pl',
      't/031_hotcold.pl',
      't/032_feed.pl',
      't/033_huge_segment.pl',
      't/034_huge_pages.pl',
      't/035_hotcold_loads.pl',
      't/038_keep_marks.pl',
      't/039_keep_syntax.pl',
      't/040_keep_buffers.pl',
      't/041_keep_names.pl',
      't/042_keep_ddl.pl',
      't/043_keep_standby.pl',
      't/044_keep_lookup.pl',
      't/045_keep_cost.pl',
      't/050_page_lsn.pl',
      't/051_hot_page_holds.pl',
      't/052_hot_page_heat.pl',
      't/053_hot_page_vacuum.pl',
      't/060_moves.pl',
      't/061_pool_size.pl',
      't/062_block_memory.pl',
      't/063_resize.pl',
      't/064_resize_races.pl',
      't/065_resize_writes.pl',
      't/070_advice.pl',
      't/071_advice_scans.pl',
      't/072_advice_hotcold.pl',
      't/073_advice_sample.pl',
      't/075_relations.pl',
      't/076_metrics.pl',
      't/080_read_ahead_credit.pl',
      't/081_read_ahead_rows.pl',
      't/082_read_ahead_leaves.pl',
      't/083_read_ahead_arrays.pl',
      't/084_read_ahead_joins.pl',
      't/085_read_ahead_updates.pl',
      't/086_read_ahead_differential.pl',
      't/087_read_ahead_bitmaps.pl',
    ],
  },
}
