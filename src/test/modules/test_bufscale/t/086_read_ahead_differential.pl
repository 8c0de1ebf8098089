# Copyright (c) 2026, the bufscale contributors

# Generated queries do the same with reading ahead forced on as with it off.
# To try other queries, set PG_TEST_SEED.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleReadAheadTest;
use BufscaleTest;
use Test::More;

my $seed = $ENV{PG_TEST_SEED} // 1;
my $node = start_node(
	"shared_buffers = 32MB\nlog_statement = none\njit = off
	 max_parallel_workers_per_gather = 0\nwork_mem = 1MB");

srand $seed;
note "seed $seed";

sql($node, q{
	CREATE TABLE t (id int, k int, g smallint, word text, pad text);
	CREATE UNIQUE INDEX ON t (id) WITH (fillfactor = 20);
	CREATE INDEX ON t (k);
	CREATE INDEX ON t (g DESC, k) INCLUDE (pad);
	CREATE INDEX ON t (word NULLS FIRST);
	INSERT INTO t SELECT id, nullif(id * 7919 % 3000, 77), nullif(id % 23, 5),
		nullif('w' || id * 31 % 4000, 'w9'), repeat('x', 200)
		FROM generate_series(0, 5999) id;
	CREATE TABLE p (LIKE t) PARTITION BY RANGE (id);
	CREATE TABLE p0 PARTITION OF p FOR VALUES FROM (0) TO (2000);
	CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (2000) TO (4500);
	CREATE TABLE p2 PARTITION OF p DEFAULT;
	INSERT INTO p TABLE t;
	CREATE UNIQUE INDEX ON p (id); CREATE INDEX ON p (k);
	CREATE INDEX ON p (g, k); CREATE INDEX ON p (word);
	CREATE TABLE o AS SELECT n, nullif(n * 611 % 6500, 611 * 3)::bigint AS ref,
		'w' || n * 13 AS word FROM generate_series(1, 150) n;
	CREATE UNIQUE INDEX ON o (n);
	CREATE FUNCTION noisy(n int) RETURNS int LANGUAGE plpgsql
		AS 'BEGIN RAISE NOTICE ''called with %'', n; RETURN n; END';
	DELETE FROM t WHERE id % 97 = 0;
	VACUUM (FREEZE, ANALYZE) t, p, o;
	SELECT FROM t WHERE id % 5 = 0 FOR UPDATE});

sub pick { return $_[ rand @_ ]; }
sub below { return int rand $_[0]; }

sub list_of
{
	my ($limit, $prefix) = @_;

	return join ',', pick('NULL', '0'),
	  map { ($prefix // '') . below($limit) } 0 .. below(60);
}

sub condition
{
	my $from = below(3000);

	return pick(
		"k BETWEEN $from AND $from + @{[ below(200) ]}",
		"k > ${from}::bigint AND k < $from + 90",
		"k IS NULL",
		"g = @{[ below(23) ]}",
		"g IS NULL AND k < $from",
		"g IN (@{[ list_of(23) ]}) AND k IN (@{[ list_of(3000) ]})",
		"(g, k) > (21, $from)",
		"id = ANY ('{@{[ list_of(6500) ]}}'::@{[ pick('int2[]', 'int8[]') ]})",
		"word = ANY ('{@{[ list_of(4000, 'w') ]}}')",
		"word >= 'w$from' AND word < 'w${from}7'");
}

# Something that is true of each row of "o", or fails or makes a noise on it
sub filter
{
	return pick(('true') x 4, 'n % 3 <> 1', 'noisy(n) > 0',
		"1 / (n - @{[ below(200) ]}) < 2",
		'n < (SELECT noisy(120))',
		'EXISTS (SELECT FROM t WHERE t.k = n)');
}

sub outer
{
	return pick(
		("(SELECT * FROM o WHERE @{[ filter() ]})") x 3,
		"(SELECT * FROM o WHERE @{[ filter() ]} ORDER BY @{[ pick('ref, n', 'n DESC') ]} LIMIT 90)",
		"(SELECT * FROM o WHERE @{[ filter() ]} FOR UPDATE)",
		'(TABLE o UNION ALL TABLE o)',
		'(SELECT DISTINCT * FROM o)',
		"(SELECT n, n * 37 AS ref, 'w' || n AS word FROM generate_series(1, 99) n)",
		"(SELECT n, t.k AS ref, o.word FROM o JOIN t ON t.id = o.ref WHERE @{[ filter() ]})");
}

sub join_query
{
	my $table = pick('t', 't', 'p');
	my $on = pick(
		('i.id = o.ref') x 3, 'i.k = o.ref', 'i.word = o.word',
		'i.g = o.n AND i.k < 400', 'i.id BETWEEN o.ref AND o.ref + 3',
		"i.id = o.ref + 9 / (o.n - @{[ below(200) ]})");
	my $n = pick(('n') x 3, 'noisy(n)', "n + 0 * ln(abs(n - @{[ below(200) ]}))::int");
	my $from = 'FROM ' . outer() . ' o';

	return pick(
		("SELECT $n AS a, i.k AS b $from @{[ pick('', 'LEFT') ]} JOIN $table i ON $on") x 4,
		"SELECT $n AS a, ref::int AS b $from WHERE @{[ pick('', 'NOT') ]}
			EXISTS (SELECT FROM $table i WHERE $on AND i.pad <> '')",
		"SELECT $n AS a, k AS b $from, LATERAL (SELECT k FROM $table i WHERE $on
			ORDER BY i.k DESC LIMIT @{[ below(4) ]}) i");
}

sub scan_query
{
	return "SELECT @{[ pick('id', 'k', 'noisy(id)') ]} AS a, k AS b
		FROM @{[ pick('t', 't', 'p') ]} WHERE @{[ condition() ]}
		@{[ pick('', 'ORDER BY k', 'ORDER BY k DESC', 'ORDER BY id DESC') ]}";
}

# Put a query below nodes that may stop early, rescan it or go back in it.
sub wrap
{
	my ($q) = @_;
	my $limit = below(70);

	return pick(
		($q) x 3,
		"SELECT * FROM ($q) s LIMIT $limit OFFSET @{[ below(3) * 11 ]}",
		"SELECT * FROM ($q) s WHERE b % 2 = 0 LIMIT $limit",
		"SELECT count(*)::int AS a, sum(b)::int AS b FROM ($q) s",
		"SELECT * FROM ($q) s ORDER BY b, a FETCH FIRST $limit ROWS WITH TIES",
		"SELECT a, generate_series(1, 3) AS b FROM ($q) s LIMIT $limit",
		"SELECT * FROM (SELECT a, row_number() OVER ()::int AS b FROM ($q) s) s WHERE b < $limit",
		"SELECT a, b FROM ($q) s JOIN t ON t.k = s.b WHERE t.g < 9",
		"SELECT a, t.k AS b FROM ($q) s LEFT JOIN t ON t.id = s.b LIMIT $limit",
		"SELECT a, b FROM generate_series(1, 3) r,
			LATERAL (SELECT * FROM (SELECT * FROM ($q) s OFFSET 0) s WHERE a <> r LIMIT r * 9) s",
		"SELECT r AS a, (SELECT b FROM (SELECT * FROM ($q) s OFFSET 0) s WHERE a > r LIMIT 1) AS b
			FROM generate_series(20, 22) r",
		"WITH w AS MATERIALIZED ($q) (TABLE w LIMIT $limit) UNION ALL (TABLE w LIMIT 5)");
}

sub statements
{
	my $q = wrap(pick(scan_query(), join_query(), join_query()));
	my $fetches = join '', map {
		'FETCH ' . pick(1, 7, 40, 'BACKWARD 1', 'BACKWARD 25', 'FIRST', 'ALL') . ' c;'
	} 1 .. 6;

	$q = wrap($q) if below(3) == 0;
	return pick(
		("$q;") x 4,
		"COPY ($q) TO STDOUT;",
		"DECLARE c SCROLL CURSOR FOR $q; $fetches",
		"DECLARE c NO SCROLL CURSOR FOR $q; FETCH 9 c; FETCH 1 c; FETCH 45 c;",
		"SELECT n, t.k FROM @{[ outer() ]} o JOIN t ON t.id = o.ref LIMIT 30 FOR UPDATE OF t;");
}

sub settings
{
	return join '',
	  "SET LOCAL effective_io_concurrency = @{[ pick(1, 3, 16, 1000) ]};",
	  map { "SET LOCAL enable_$_->[0] = " . (rand() < $_->[1] ? 'on;' : 'off;') }
	  [ seqscan => 0.1 ], [ bitmapscan => 0.2 ], [ hashjoin => 0.1 ],
	  [ mergejoin => 0.2 ], [ nestloop => 0.85 ], [ memoize => 0.5 ];
}

# What a transaction has left: its row locks, its predicate locks, and the rows
# that it has fetched.  The last shows any work that was done in vain.
my $traces = q{
	SELECT relname, pg_stat_get_xact_tuples_returned(oid), pg_stat_get_xact_tuples_fetched(oid)
		FROM pg_class WHERE relname IN ('o', 't', 'p0', 't_k_idx') ORDER BY 1;
	SELECT relation::regclass::text, page, tuple FROM pg_locks
		WHERE mode = 'SIReadLock' AND pid = pg_backend_pid()
		AND relation >= 16384 ORDER BY 1, 2, 3;
	RESET ALL;
	SELECT array_agg(n ORDER BY n) FROM o WHERE xmax = pg_current_xact_id()::xid;
	SELECT array_agg(id ORDER BY id) FROM t WHERE xmax = pg_current_xact_id()::xid;};

# Return all that a script prints, messages and errors included.
sub output_of
{
	my ($read_ahead, $script) = @_;
	my $output;

	$script = "SET bufscale.read_ahead = $read_ahead;
		SET bufscale.debug_read_ahead = on; $script";
	IPC::Run::run([ 'psql', '-XAtq', '-f', '-', '-d', $node->connstr('postgres') ],
		'<', \$script, '>&', \$output);
	return $output;
}

sub transaction
{
	my ($body) = @_;

	return "SELECT FROM pg_stat_force_next_flush();
		BEGIN ISOLATION LEVEL @{[ pick(('READ COMMITTED') x 5, 'SERIALIZABLE') ]};
		@{[ evict_all() ]} @{[ settings() ]} $body $traces ROLLBACK;
		SET bufscale.debug_read_ahead = on;";
}

my $cases = 250;
my $script = join '',
  map { "\\echo case $_\n" . transaction(statements()) . "\n" } 1 .. $cases;
my @cases = split /^\\echo case \d+\n/m, $script;
my @on = split /^case \d+\n/m, output_of('on', $script);
my @off = split /^case \d+\n/m, output_of('off', $script);
my @different = grep { ($on[$_] // '') ne $off[$_] } 1 .. $cases;

is(scalar @off, $cases + 1, 'all cases ran');
is($on[ $different[0] ], $off[ $different[0] ], $cases[ $different[0] ]) if @different;
is(scalar @different, 0, 'they agree');
cmp_ok(scalar(grep { /division by zero|logarithm/ } @off), '>', 5, 'some fail on their data');
is_deeply([ grep { !/division by zero|logarithm|is aborted|only scan forward/ }
	  map { /ERROR: +(.*)/g } @off ], [], 'none fails otherwise');
cmp_ok(stat_value($node, 'read_ahead_hints'), '>', 3000, 'they have read ahead');

# Another session splits and deletes leaves beside two cursors, one of which
# reads ahead.  They have the same snapshot.
my @readers = map { $node->background_psql('postgres') } 0, 1;
my $snapshot = $readers[0]->query_safe(
	'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()');

$readers[1]->query_safe("BEGIN ISOLATION LEVEL REPEATABLE READ;
	SET TRANSACTION SNAPSHOT '$snapshot'; SET bufscale.read_ahead = off");
$_->query_safe(
	"SET bufscale.debug_read_ahead = on; SET enable_seqscan = off;
	 SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
	 DECLARE c1 CURSOR FOR SELECT g, k, word FROM t ORDER BY g, k DESC;
	 DECLARE c2 CURSOR FOR SELECT u.k FROM t LEFT JOIN t u ON u.id = t.k ORDER BY t.id;
	 DECLARE c3 CURSOR FOR SELECT id FROM t
		WHERE k = ANY (ARRAY(SELECT generate_series(0, 3000, 3))) ORDER BY k")
  foreach @readers;

foreach my $round (1 .. 5)
{
	is( $readers[0]->query_safe("FETCH 300 $_"),
		$readers[1]->query_safe("FETCH 300 $_"),
		"cursor $_ beside splits and VACUUM, round $round") foreach qw(c1 c2 c3);
	sql($node, "VACUUM t; BEGIN;
		INSERT INTO t SELECT 10000 * $round + n, n, n % 23, 'w' || n, repeat('y', 200)
			FROM generate_series(1, 3000) n;
		@{[ $round % 2 ? 'ROLLBACK' : 'COMMIT' ]}; @{[ evict_all() ]}");
}
$_->query_safe('COMMIT; RESET bufscale.read_ahead') foreach @readers;

# A join waits for the lock on a row, and finds that both its rows have changed.
my $locking = 'SELECT n, t.id, t.k FROM o JOIN t ON t.id = o.ref WHERE t.g >= 0 FOR UPDATE';
my %locked;

foreach my $read_ahead ('on', 'off')
{
	$readers[0]->query_safe(
		"BEGIN; UPDATE t SET g = -1 - g WHERE id % 9 = 0;
		 UPDATE o SET ref = ref + 1 WHERE n % 10 = 0; UPDATE t SET k = k + 1 WHERE id % 9 = 1");
	start_query($readers[1], "SET bufscale.read_ahead = $read_ahead; $locking");
	$node->poll_query_until('postgres', 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted')
	  or die 'the join did not wait';
	$readers[0]->query_safe('COMMIT');
	$locked{$read_ahead} = join ' ', sort split /\n/, $readers[1]->query_safe('');
	sql($node, 'UPDATE t SET g = -1 - g WHERE id % 9 = 0;
		UPDATE o SET ref = ref - 1 WHERE n % 10 = 0; UPDATE t SET k = k - 1 WHERE id % 9 = 1');
}
like($locked{off}, qr/(\d+\|\d+\|\d+ ){50}/, 'FOR UPDATE returns rows');
is($locked{on}, $locked{off}, 'and the same ones after concurrent updates');
$_->quit foreach @readers;

# Parallel plans return their rows in any order.
my $parallel = 'SET max_parallel_workers_per_gather = 2; SET parallel_setup_cost = 0;
	SET parallel_tuple_cost = 0; SET min_parallel_index_scan_size = 0;
	SET min_parallel_table_scan_size = 0; SET enable_hashjoin = off; SET enable_mergejoin = off;';
$script = $parallel . join '', map {
	my $q = pick(scan_query(), join_query(),
		"SELECT u.id AS a, t.k AS b FROM t u JOIN t ON t.id = u.k WHERE u.id > @{[ below(5000) ]}");
	my $total = "SELECT count(*), sum(a), sum(b) FROM ($q) s;";

	$q =~ /noisy|LIMIT|\/|ln\(/ ? () : evict_all() . settings() =~ s/LOCAL//gr . "EXPLAIN (COSTS off) $total $total";
} 1 .. 100;

my $output = output_of('off', $script);
like($output, qr/Gather.*\n.*\n.*Partial Agg.*\n.*Nested Loop/, 'some joins are parallel');
like($output, qr/Parallel Index/, 'and some index scans');
is(output_of('on', $script), $output, 'parallel plans agree');

done_testing();
