# Copyright (c) 2026, the bufscale contributors

# Sequential and bitmap scans fetch rows ahead when that is useful, and it
# changes nothing.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscalePrefetchTest;
use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_prefetch_node();
my $off = 'SET bufscale.prefetch = off;';

# Return the block that is being fetched ahead at a row of a sequential scan.
sub block_ahead_at
{
	my ($row, $columns, $settings) = @_;

	return sql($node, only('seqscan') . ($settings // '') . qq{
		SELECT FROM test_bufscale_block_ahead(); BEGIN;
		DECLARE c CURSOR FOR SELECT $columns FROM t; MOVE $row IN c;
		SELECT test_bufscale_block_ahead()});
}

is(block_ahead_at(45, 'id'), 3, 'a sequential scan fetches its next page');
is(block_ahead_at(45, 'id', $off), '', 'but not with the setting off');
is(block_ahead_at(5, 'id'), '', 'nor on its first page');
is(block_ahead_at(45, ''), '', 'nor if nobody reads the rows');

# Return how many pages were pinned or fetched ahead for so many rows of a bitmap
# scan, each of which is on a page of its own.
sub pages_for
{
	my ($rows, $settings) = @_;

	return sql($node, only('bitmapscan') . ($settings // '') . qq{
		BEGIN; SELECT FROM test_bufscale_recent_blocks('t') HAVING count(*) < 0;
		SELECT FROM (SELECT id FROM t WHERE scattered BETWEEN 1000 AND 1019
			OR scattered BETWEEN 3000 AND 3019 LIMIT $rows) s HAVING count(*) < 0;
		SELECT count(*) FROM test_bufscale_recent_blocks('t')});
}

my $parallel = q{
	SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
	SET parallel_tuple_cost = 0; SET min_parallel_index_scan_size = 0;
	SET min_parallel_table_scan_size = 0; SET cpu_tuple_cost = 1;};

cmp_ok(pages_for(12), '>', 20, 'a bitmap scan fetches ahead');
is(pages_for(12, $off), 0, 'but not with the setting off');
cmp_ok(pages_for(5), '<=', 7, 'nor for its first pages');
cmp_ok(pages_for(12, "$parallel SET max_parallel_workers = 0;"),
	'<=', 14, 'a parallel one withholds no pages from other processes');

foreach my $table ('t', 'churned')
{
	changes_nothing(
		$node, $table, only('seqscan') . qq{
		SELECT sum(id), count(*) FROM $table WHERE scattered % 3 = 0;
		DECLARE c SCROLL CURSOR FOR SELECT id FROM $table;
		FETCH 300 c; FETCH BACKWARD 100 c; FETCH 50 c},
		"sequential scans of $table");

	# Bitmaps of every length up to more than the queue, and rescans that
	# leave pages in the queue.
	changes_nothing(
		$node, $table, only('bitmapscan') . qq{
		SELECT n, ARRAY(SELECT id FROM $table WHERE scattered >= 0 AND scattered < n)
			FROM generate_series(0, 45) n;
		SELECT n, ARRAY(SELECT id FROM $table
						WHERE scattered BETWEEN n * 200 AND n * 500 LIMIT n)
			FROM generate_series(1, 30) n},
		"bitmap scans of $table");
}

# With so little memory, most pages of this bitmap are lossy.
sql($node, q{
	CREATE TABLE sparse WITH (fillfactor = 10) AS SELECT * FROM t WHERE id < 3000;
	CREATE INDEX ON sparse (scattered); VACUUM (FREEZE, ANALYZE) sparse});
my $lossy = only('bitmapscan') . "SET work_mem = '64kB';";
my $query = 'SELECT sum(id), count(*) FROM sparse WHERE scattered >= 0';
my $answer = 2999 * 3000 / 2 . '|3000';

like(sql($node, "$lossy EXPLAIN ANALYZE $query"),
	qr/exact=\d+ lossy=\d+/, 'a bitmap has both kinds of page');
is(sql($node, $lossy . $query), $answer, 'all of them are scanned');

$parallel .= $lossy;
like(sql($node, "$parallel EXPLAIN $query"),
	qr/Parallel Bitmap Heap Scan/, 'the scan can be parallel');
is(sql($node, $parallel . $query), $answer, 'each page is then scanned once');

$query = 'SELECT id FROM t WHERE scattered < 900';
is( sql($node, only('bitmapscan') . qq{
		BEGIN; $off DECLARE c CURSOR FOR $query; FETCH 10 c;
		SET bufscale.prefetch = on; FETCH 100 c; $off FETCH 300 c;
		SET bufscale.prefetch = on; FETCH ALL c}),
	sql($node, only('seqscan') . $query),
	'the setting may change during a bitmap scan');

done_testing();
