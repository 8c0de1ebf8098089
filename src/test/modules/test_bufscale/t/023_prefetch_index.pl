# Copyright (c) 2026, the bufscale contributors

# B-tree scans fetch rows ahead when that is useful, and it changes nothing.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscalePrefetchTest;
use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_prefetch_node();

# Return how many pages of a table were pinned or fetched ahead for the first
# rows of a query.  Planning, which may read the table too, is not counted.
sub pages_for
{
	my ($rows, $table, $query, $settings) = @_;

	return sql($node, only('indexscan') . ($settings // '') . qq{
		BEGIN; DECLARE c CURSOR FOR $query;
		DO 'BEGIN PERFORM count(*) FROM test_bufscale_recent_blocks(''$table''); END';
		MOVE $rows IN c;
		SELECT count(*) FROM test_bufscale_recent_blocks('$table')});
}

# Each of these rows is on the page after that of the row before.
sql($node, q{
	CREATE TABLE spread AS SELECT id, pad FROM t ORDER BY id % 500, id;
	CREATE TABLE small AS SELECT id, pad FROM t WHERE id < 1000 ORDER BY id % 50, id;
	CREATE INDEX ON spread (id); CREATE INDEX ON small (id);
	VACUUM ANALYZE spread, small});

foreach my $direction ('ASC', 'DESC')
{
	my $query = "SELECT pad FROM spread WHERE id BETWEEN 100 AND 300
		ORDER BY id $direction";

	cmp_ok(pages_for(33, 'spread', $query), '>', 40,
		"$direction: a scan that goes on fetches ahead");
	is(pages_for(33, 'spread', $query, 'SET bufscale.prefetch = off;'),
		0, "$direction: with the setting off, not even a pin prefetches");
	cmp_ok(pages_for(4, 'spread', $query), '<=', 4,
		"$direction: a scan does not fetch ahead for its first four rows");
	cmp_ok(pages_for(10, 'spread', $query), '<=', 16,
		"$direction: nor then for more rows than it has returned");
	cmp_ok(pages_for(33, 'spread', $query, "SELECT FROM ($query) s HAVING count(pad) < 0;" x 2),
		'<=', 33, "$direction: nor for rows that it has lately read");
}

my $miss = q{SELECT FROM pg_buffercache_evict_relation('small');
	SELECT test_bufscale_prefetches_for_miss('small')};
like(sql($node, $miss), qr/t$/, 'a miss prefetches for the next');
like(sql($node, "SET bufscale.prefetch = off; $miss"), qr/f$/, 'but not with the setting off');
sql($node, 'TABLE small');

is(pages_for(17, 'spread', 'SELECT id FROM spread ORDER BY id'),
	0, 'an index-only scan fetches no rows');
cmp_ok(pages_for(17, 'small', 'SELECT pad FROM small ORDER BY id'),
	'<=', 17, 'a scan of a small table does not fetch ahead');

foreach my $table ('t', 'churned')
{
	my $rows = "SELECT id FROM $table WHERE scattered";

	changes_nothing(
		$node, $table, only('indexscan') . qq{
		$rows BETWEEN 300 AND 420 ORDER BY scattered;
		$rows < 3000 ORDER BY scattered DESC LIMIT 30;
		$rows IN (1, 2, 3, 5000, 5001, 9999)},
		"short scans of $table");
	changes_nothing(
		$node, $table, only('indexscan') . qq{
		DECLARE c SCROLL CURSOR FOR $rows > 100 ORDER BY scattered;
		FETCH 700 c; FETCH BACKWARD 500 c; FETCH 9 c; FETCH BACKWARD ALL c;
		FETCH LAST c; FETCH BACKWARD 20 c},
		"a cursor on $table that turns round");
}

is( sql($node, only('indexscan') . q{
		CREATE TEMP TABLE temporary AS TABLE t;
		CREATE INDEX ON temporary (scattered);
		SELECT sum(id) FROM temporary WHERE scattered >= 0}),
	9999 * 10000 / 2,
	'a temporary table is scanned as before');

SKIP:
{
	skip 'no guarded pages', 1 if $windows_os;
	is($node->psql('postgres', "SELECT test_bufscale_prefetch_noise('t', 1, 5000)"),
		0, 'nothing is read outside a page of random bytes');
}

done_testing();
