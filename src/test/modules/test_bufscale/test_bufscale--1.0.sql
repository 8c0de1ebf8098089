/* src/test/modules/test_bufscale/test_bufscale--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION test_bufscale" to load this file. \quit

-- test_hash.c

CREATE FUNCTION test_bufscale_hash_insert(key int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_hash_delete(key int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_hash_churn(first_key int, nkeys int, loops int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_hash_count()
RETURNS bigint STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_hash_can_grow(can_grow bool)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_hash_growths()
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_check.c

CREATE FUNCTION test_bufscale_check()
RETURNS SETOF text STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_layout(requested int, nbuffers int, nnodes int)
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_buf_numa.c

CREATE FUNCTION test_bufscale_numa_layout(requested int, nbuffers int,
    page_size bigint, cpus int[], rooms bigint[])
RETURNS TABLE (first int, buffers int, node int)
STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_numa_pages(start bigint, size bigint,
    page_size bigint)
RETURNS bigint[] STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_buffers.c

CREATE FUNCTION test_bufscale_read(rel regclass, block int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_list_buffer(buffer int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_read_with_pins(rel regclass,
    first_pinned int, last_pinned int, spare int, nreads int)
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_read_past_pins(rel regclass, npinned int, nreads int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_make_dirty_victim(rel regclass, block int)
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_class(buffer int)
RETURNS text STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_published_arrivals()
RETURNS bigint STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_lives(buffer int)
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_keep_file(file oid)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_pages_requested()
RETURNS bigint STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_is_kept(buffer int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_advance_hand(partition int, ticks bigint)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_sync_start()
RETURNS bigint STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_bgwriter_cycle(maxpages int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_feed(demand int, maxpages int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_have_free_buffer()
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_fail_writes(one_in int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_lookup.c

CREATE FUNCTION test_bufscale_hold_mapping_locks()
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_prefetch(rel regclass, block int)
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_set_hints(rel regclass, block int,
    first_buffer int, count int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_has_hint(rel regclass, block int, buffer int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_read_twice(rel regclass, block int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_pin_while_locked(rel regclass, block int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_cleanup_lock(rel regclass, block int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_read_while_cancelled(rel regclass, block int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_relscan.c

CREATE FUNCTION test_bufscale_pages(OUT buffer int, OUT file oid, OUT fork int,
    OUT block bigint, OUT valid bool, OUT dirty bool)
RETURNS SETOF record STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_candidates(files oid[])
RETURNS SETOF int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_fingerprint(file oid)
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_set_fingerprint(buffer int, fingerprint int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_set_next_oid(next oid)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_enter_briefly(file oid, block int, buffer int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_huge.c

CREATE FUNCTION test_bufscale_huge_obstacle()
RETURNS text STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_is_distrusted(release text)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_collapse_unfinished()
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_give_back(buffer int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_resident_bytes(buffer int)
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_prefetch.c

CREATE FUNCTION test_bufscale_recent_blocks(rel regclass)
RETURNS SETOF bigint STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_prefetches_for_miss(rel regclass)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_prefetch_noise(rel regclass, seed int, pages int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_block_ahead()
RETURNS bigint AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_guess.c

CREATE FUNCTION test_bufscale_guess(index regclass, key record, seed int, pose bool)
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_lsn.c

CREATE FUNCTION test_bufscale_try_lsn(rel regclass, writer cstring)
RETURNS pg_lsn STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_hotpage.c

CREATE FUNCTION test_bufscale_sample(rel regclass, block int, samples int)
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_stop_sampling()
RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_holds(buffer int)
RETURNS text STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_hold(rel regclass, block int, how cstring,
    point cstring)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_hammer(rel regclass, block int, hits int,
    write_every int DEFAULT 0, logged bool DEFAULT true)
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

-- test_resize.c

CREATE FUNCTION test_bufscale_move(from_buffer int, to_buffer int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_retired_in_memory()
RETURNS int STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_limits()
RETURNS text STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_commit_blocks(wanted bigint)
RETURNS text STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_release_blocks()
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_stall_peek(buffer int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_hold_resize(least_size int, greatest_size int)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_slow_pass()
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_await_sampling()
RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_await_advice()
RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_is_sampled(file oid, block int)
RETURNS bool STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_uncache(rel regclass, first int DEFAULT 0, blocks int DEFAULT 0)
RETURNS void STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_copy_page(rel regclass, block int)
RETURNS bytea STRICT AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_hold_duty(point text)
RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_bufscale_slow_duty(point text)
RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_bufscale_unused_in_memory()
RETURNS integer AS 'MODULE_PATHNAME' LANGUAGE C;

CREATE FUNCTION test_bufscale_fake_memory(limit_bytes bigint, others_bytes bigint)
RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_bufscale_cached_blocks(path text)
RETURNS text AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION test_bufscale_stall_snapshots(times int)
RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
