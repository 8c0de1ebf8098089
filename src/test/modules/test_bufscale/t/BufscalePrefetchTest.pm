# Copyright (c) 2026, the bufscale contributors

# What the tests of bufscale.prefetch share.

package BufscalePrefetchTest;

use strict;
use warnings FATAL => 'all';

use BufscaleTest;
use Exporter 'import';
use Test::More;

our @EXPORT = qw(
  start_prefetch_node
  only
  changes_nothing
);

# Start a server with a table "t" of 500 pages, 20 rows to each.  Its rows are
# in the order of "id".  Rows with neighboring "scattered" are on different
# pages.  "churned" has redirected and dead line pointers besides.
sub start_prefetch_node
{
	# Partitions fill side by side, so with several, a table's neighbouring pages
	# could collide in test_bufscale_recent_blocks().
	my $node = start_node(
		"shared_buffers = 128MB
		 bufscale.partitions = 1
		 max_parallel_workers_per_gather = 0");

	sql($node, q{
		CREATE TABLE t (id int, scattered int, pad text);
		INSERT INTO t
			SELECT id, id % 500 * 20 + id / 500,
				   repeat('x', current_setting('block_size')::int / 21 - 35)
			FROM generate_series(0, 9999) id;
		CREATE TABLE churned (LIKE t) WITH (fillfactor = 70);
		INSERT INTO churned TABLE t;
		CREATE INDEX ON t (id);
		CREATE INDEX ON t (scattered);
		CREATE INDEX ON churned (scattered);
		UPDATE churned SET id = -id WHERE id % 5 = 0;
		DELETE FROM churned WHERE id % 7 = 0;
		VACUUM (FREEZE, ANALYZE) t;
		VACUUM (FREEZE, ANALYZE, INDEX_CLEANUP off) churned;
		SET enable_seqscan = off; SET enable_bitmapscan = off;
		SELECT sum(id) FROM churned WHERE scattered >= 0});
	return $node;
}

# Settings that leave the planner one kind of scan
sub only
{
	my ($scan) = @_;

	return join '',
	  map { "SET enable_$_ = " . ($_ eq $scan ? 'on;' : 'off;') }
	  qw(seqscan indexscan bitmapscan);
}

# Check that statements give the same results, reads, hits, pins and usage
# counts with the setting on and off.  They start with every third page absent.
# The pool must be so large that free buffers never run out, since a search
# for victims would lower usage counts.
sub changes_nothing
{
	my ($node, $table, $statements, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $pages = "pg_buffercache WHERE relforknumber = 0
		AND relfilenode = pg_relation_filenode('$table')";
	my %seen;

	foreach my $setting ('on', 'off')
	{
		$seen{$setting} = sql($node, qq{
			SELECT FROM pg_buffercache_evict_relation('$table');
			SELECT count(*) FROM $table;
			SELECT count(pg_buffercache_evict(bufferid)) FROM $pages
				AND relblocknumber % 3 = 0;
			SELECT FROM pg_stat_force_next_flush();
			SET bufscale.prefetch = $setting;
			BEGIN;
			$statements;
			SELECT pg_stat_get_xact_blocks_fetched('$table'::regclass),
				   pg_stat_get_xact_blocks_hit('$table'::regclass);
			SELECT relblocknumber, usagecount, pinning_backends FROM $pages
				ORDER BY 1});
	}
	return is($seen{on}, $seen{off}, "the setting changes nothing: $name");
}

1;
