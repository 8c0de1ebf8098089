# Copyright (c) 2026, the bufscale contributors

# The policy of hot and cold pages misses less than the clock on a skewed load,
# and hardly more when the load changes to one that suits the clock.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $pool = 1500;
my $node = start_node(
	"shared_buffers = $pool\njit = off\nmax_parallel_workers_per_gather = 0
	 enable_bitmapscan = off",
	allows_streaming => 1);

sparse_table($node, 'blank', 60 * $pool);

# These tables have a row to a page.  The functions take multiples of the pool.
sql($node, qq{
	CREATE UNLOGGED TABLE orders (id int, pad text) WITH (fillfactor = 10);
	CREATE UNLOGGED TABLE summary (LIKE orders) WITH (fillfactor = 10);
	INSERT INTO orders SELECT i, repeat('x', 500) FROM generate_series(0, 3.7 * $pool) i;
	INSERT INTO summary SELECT * FROM orders LIMIT 0.4 * $pool;
	CREATE INDEX ON orders (id);
	VACUUM (FREEZE, ANALYZE) orders, summary;

	CREATE FUNCTION read_range(start float8, size float8) RETURNS bigint
	LANGUAGE sql SET enable_seqscan = off AS
	'SELECT count(pad) FROM orders
	 WHERE id >= (start * $pool)::int AND id < ((start + size) * $pool)::int';

	CREATE FUNCTION look_up(amount float8, popular float8) RETURNS bigint
	LANGUAGE sql SET enable_seqscan = off AS
	'SELECT count((SELECT pad FROM orders WHERE id = wanted))
	 FROM (SELECT (random() * $pool * CASE WHEN random() < popular THEN 0.85 ELSE 3.7 END)::int
		   FROM generate_series(1, (amount * $pool)::int) OFFSET 0) keys (wanted)';

	CREATE FUNCTION scan_summary() RETURNS bigint LANGUAGE sql AS
	'SELECT count(*) FROM summary';

	CREATE FUNCTION load_summary() RETURNS bigint LANGUAGE sql AS
	'SELECT count(test_bufscale_read(''summary'', b))
	 FROM generate_series(0, (0.4 * $pool)::int - 1) b';

	CREATE FUNCTION misses() RETURNS numeric LANGUAGE sql AS
	'SELECT sum(pg_stat_get_xact_blocks_fetched(t) - pg_stat_get_xact_blocks_hit(t))
	 FROM unnest(''{blank,orders,summary}''::regclass[]) t'});

# Returns the misses of a query that follows another, in a fresh server.
sub misses
{
	my ($policy, $warm_up, $query) = @_;

	$node->append_conf('postgresql.conf', "bufscale.replacement = $policy");
	$node->restart;
	return (
		split /\n/,
		sql($node,
			"BEGIN; SELECT setseed(0.25); $warm_up; SELECT misses() AS earlier \\gset
			 $query; SELECT misses() - :earlier"))[-1];
}

sub compare
{
	my ($name, $warm_up, $query, $ratio, $slack) = @_;
	my $clock = misses('clock', $warm_up, $query);
	my $hotcold = misses('hotcold', $warm_up, $query);
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	note "$name: $hotcold misses, and $clock under the clock";
	return cmp_ok($hotcold, '<=', $ratio * $clock + $slack, $name);
}

# Evaluate an expression in i so often.
sub repeated
{
	my ($times, $expression) = @_;

	return "SELECT count($expression) FROM generate_series(0, $times - 1) i";
}

# So many poolfuls of references; block is an expression in i.
sub stream
{
	my ($pools, $block) = @_;

	return repeated($pools * $pool,
		"test_bufscale_read('blank', floor($block)::int)");
}

# Streams of references.  The later ones are to pages from $new on.

my $skewed = "10 * $pool * random() ^ 5";
my $new = 10 * $pool;

# Readers that go through the table together, so many pages apart
sub readers
{
	my ($count, $apart) = @_;

	return "$new + i / $count + i % $count * $apart";
}

# Batches of new pages, each of which is read so often
sub batches
{
	my ($size, $times, $i) = @_;

	return "$new + $i / ($size * $times) * $size + $i % $size";
}

foreach my $load (
	[ 'the skewed load goes on', 15, $skewed, 0.93 ],
	[ 'two readers', 15, readers(2, 0.3 * $pool) ],
	[ 'three readers', 15, readers(3, 0.2 * $pool) ],
	[ 'a short loop', 5, "$new + i % " . 0.5 * $pool ],
	[ 'a long loop', 10, "$new + i % " . 0.95 * $pool ],
	[ 'batches read three times', 15, batches(0.9 * $pool, 3, 'i') ],
	[ 'batches read ten times', 30, batches(0.9 * $pool, 10, 'i') ],
	[
		'batches beside a hot set', 40,
		"CASE i % 2 WHEN 0 THEN 0.4 * $pool * random() ELSE "
		  . batches(0.3 * $pool, 2, 'i / 2') . ' END'
	])
{
	my ($name, $pools, $block, $ratio) = @$load;

	compare($name, stream(15, $skewed), stream($pools, $block), $ratio // 1.10, 0);
}

# Queries, most of them after a day of lookups

my $day = 'SELECT look_up(20, 0.9)';

foreach my $load (
	[
		'a repeated scan comes to be cached',
		"$day; " . repeated(100, 'scan_summary()'),
		repeated(20, 'scan_summary()')
	],
	[
		'a table that is loaded stays',
		"$day, load_summary()", 'SELECT load_summary()'
	],
	[
		'scans keep a table beside lookups',
		'SELECT load_summary()',
		repeated(100, 'scan_summary() + look_up(0.03, 0)')
	],
	[
		'a reader follows another',
		$day,
		repeated(
			700,
			'read_range((i + 25) % 370 / 100.0, 0.01) + read_range(i % 370 / 100.0, 0.01)')
	],
	[ 'a report takes over the pool', $day, repeated(6, 'read_range(2, 0.85)') ])
{
	compare(@$load, 1.10, 0.02 * $pool);
}

# The same load makes trades on a primary, and none in recovery.

sql($node, stream(15, $skewed));
cmp_ok(stat_value($node, 'early_evictions'), '>', 0, 'a primary evicts early');
$node->stop;
$node->set_standby_mode;
$node->start;
sql($node, stream(15, $skewed));
is(stat_value($node, 'early_evictions'), 0, 'a standby does not');
$node->promote;

# With a pool of 128MB the shared counts are written once in 64 misses, however
# many connections are allowed and however many pages go early.

$pool = 16384;
foreach my $connections (100, 500)
{
	$node->append_conf('postgresql.conf',
		"shared_buffers = $pool\nmax_connections = $connections");
	$node->restart;
	my ($misses, $batches) = split /\|/, sql(
		$node, qq{
		SELECT FROM setseed(0.25);
		SELECT count(*) FILTER (WHERE missed), count(DISTINCT published)
		FROM (SELECT test_bufscale_read('blank', floor(5 * $pool * random() ^ 3)::int) AS missed,
					 test_bufscale_published_arrivals() AS published
			  FROM generate_series(1, 12 * $pool) OFFSET 0) s});

	# Without grants, at most one miss in eight could evict early.
	cmp_ok(stat_value($node, 'early_evictions'),
		'>', $misses / 7, "with $connections connections allowed, many pages go early");
	cmp_ok($misses / $batches, '>=', 63, 'and the batches have their full size');
}
$node->append_conf('postgresql.conf', 'max_connections = 10');

# A ring's hits leave no trace, so pages that scans want can fail their trial.
# A scan brings back only a ringful by itself, which shows only in a large pool.

$pool = 32000;
$node->append_conf('postgresql.conf', "shared_buffers = $pool");
sparse_table($node, 'wide', 0.4 * $pool);
sql($node,
	"CREATE OR REPLACE FUNCTION misses() RETURNS numeric LANGUAGE sql RETURN
	 pg_stat_get_xact_blocks_fetched('wide'::regclass) -
	 pg_stat_get_xact_blocks_hit('wide'::regclass)");
my $uniform = "1.2 * $pool * random()";
compare(
	'scans get back the pages that went early',
	stream(4, $uniform),
	repeated(0.4 * $pool,
		"test_bufscale_read('wide', i) = test_bufscale_read('blank', floor($uniform)::int)"
	  )
	  . ';SELECT count(*) FROM wide' x 30,
	1.25,
	0);

done_testing();
