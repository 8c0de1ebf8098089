# Copyright (c) 2026, the bufscale contributors

# A reload changes the size of the pool, which keeps its best pages.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleResizeTest;
use BufscaleTest;
use List::Util qw(max);
use PostgreSQL::Test::Cluster;
use Test::More;

my ($large, $small) = (8192, 1500);
my $node = start_node(
	"shared_buffers = $large
bufscale.partitions = 3
bgwriter_delay = 10ms
huge_pages = off", allows_streaming => 1);
sparse_table($node, $_, 2 * $large) foreach qw(cold hot kept stale);
sql($node, "ALTER DATABASE postgres SET bufscale.keep_relations = 'kept'");
my $used = 'SELECT buffers_used FROM pg_buffercache_summary()';
my $in_memory = 'SELECT coalesce(test_bufscale_retired_in_memory(), 0)';

# Where a memory page is larger than a block, some at the edges are shared.
my $edges = $^O eq 'linux' && `getconf PAGESIZE` <= 8192 ? 0 : 100;

# The pool is not yet full, so its freelists have buffers that are to go.
resize($node, $small);
ok( $node->log_contains(
		qr/resizing the pool from $large to $small buffers.*resized the pool to $small buffers/s),
	'the log has the start and the end');
cmp_ok(sql($node, 'SELECT sum(free_buffers) FROM bufscale_partitions'),
	'<', $small, 'the freelists have no retired buffers');
read_pages($node, 'cold', 0, $large, 1);
is(sql($node, $used), $small, 'the smaller pool fills');
resize($node, $large);
read_pages($node, 'cold', $large, $large, 1);
is(sql($node, $used), $large, 'and so does the larger one');
is_consistent($node, 'after shrinking and growing');

# The core dump of a process that exists already follows the size.
SKIP:
{
	skip 'memory is left out of a core dump only on Linux', 3 if $^O ne 'linux';

	my $old = $node->background_psql('postgres');
	my $pid = $old->query_safe('SELECT pg_backend_pid()');

	foreach my $size ($small, 4096, $large)
	{
		my $expected = ($large - $size) * sql($node, 'SHOW block_size') / 1024 / 1024;

		resize($node, $size);
		$old->query_safe('SELECT');
		cmp_ok(abs(undumped_megabytes($node, $pid) - $expected),
			'<=', 1, "a core dump holds $size buffers");
	}
	$old->quit;
}

# The valued pages come in last, and so lie in the tails.
foreach my $policy (qw(hotcold clock))
{
	$node->append_conf('postgresql.conf', "bufscale.replacement = $policy");
	$node->restart;
	read_pages($node, 'cold', 0, 6000, 1);
	read_pages($node, 'hot', 0, 600, 4);
	read_pages($node, 'kept', 0, 200, 1);
	sql(
		$node, "CREATE TABLE dirty (n int, pad text);
		INSERT INTO dirty SELECT i, repeat('x', 1000) FROM generate_series(1, 700) i");

	# A new session misses catalog pages, and a miss that falls back on a random
	# sample may evict any page.  So open none, to see what the shrink itself does.
	my $watcher = $node->background_psql('postgres');
	my $offset = -s $node->logfile;

	$watcher->query_safe(pages_query('hot'));
	ask_for($node, $small);
	$node->wait_for_log(qr/resized the pool to $small buffers/, $offset);
	is($watcher->query_safe(pages_query('hot')), 600, "$policy: the hot set stays");
	$watcher->quit;
	is(pages_in_pool($node, 'kept'), 200, "$policy: the kept table stays");
	is(sql($node, 'SELECT count(*), sum(n) FROM dirty; DROP TABLE dirty'),
		'700|245350', "$policy: dirty pages are not lost");
	cmp_ok(sql($node, $in_memory), '<=', $edges, "$policy: the memory is back")
	  if $^O eq 'linux';
	is_consistent($node, "after shrinking under $policy");
	resize($node, $large);
}

# Pages that were once in demand fill the pool.  Only new hits tell them from
# the hot set.
$node->restart;
read_pages($node, 'stale', 0, 7000, 5);
read_pages($node, 'hot', 0, 300, 5);
my $session = $node->background_psql('postgres');
my $reads = 0;
$session->query_safe('ALTER SYSTEM SET bufscale.pool_size = 5000');
$session->query_safe('SELECT pg_reload_conf() FROM bufscale_pool');
$reads += $session->query_safe(
	"SELECT count(*) FILTER (WHERE test_bufscale_read('hot', i)) FROM generate_series(0, 299) i")
  until $session->query_safe(
	"SELECT active_buffers = 5000 AND state = 'steady' FROM bufscale_pool") eq 't';
is($reads, 0, 'a hot set that is in use is told from a stale one');

# The limit of keeping is a share of the active size.
read_pages($node, 'kept', 0, 1000, 1);
resize($node, $small);
is(stat_value($node, 'kept_buffers'), $small / 4, 'fewer buffers are kept');
resize($node, $large);

# A cursor pins a page in a tail, and has found the next by its hint.
$session->quit;
$node->restart;
sql($node, 'CREATE TABLE t (n int, pad text)');
read_pages($node, 'cold', 0, 5000, 1);
sql($node,
	"INSERT INTO t SELECT i, repeat('x', 1000) FROM generate_series(1, 2000) i");
$session = $node->background_psql('postgres');
$session->query_safe('BEGIN; DECLARE c CURSOR FOR SELECT n FROM t; MOVE 500 IN c');
ask_for($node, $small);
await_pool($node, "state = 'waiting for pins'");
is( sql(
		$node, "SELECT pinned_buffers BETWEEN 1 AND 64, active_buffers - pinned_buffers
		FROM bufscale_pool"),
	"t|$small",
	'pins hold back only their own buffers, and the view shows them');
is($session->query_safe('FETCH c'), 501, 'the cursor goes on');
cmp_ok(sql($node, $in_memory), '<=', $edges, 'all other memory is back')
  if $^O eq 'linux';

resize($node, $large);
is_consistent($node, 'after growing overtook shrinking');
ask_for($node, $small);
await_pool($node, "state = 'waiting for pins'");
$session->query_safe('MOVE ALL IN c; COMMIT');
await_pool($node, "(active_buffers, state, pinned_buffers) = ($small, 'steady', 0)");
cmp_ok(sql($node, $in_memory), '<=', $edges, 'the rest goes back with the pins')
  if $^O eq 'linux';
$session->quit;

foreach my $case (
	[ $large + 1, qr/cannot be more than "shared_buffers"/ ],
	[ "'128kB'", qr/is too small for this server, which needs at least/ ],
	[ -1, qr/outside the valid range/ ],
	[ "'12 megs'", qr/invalid value for parameter "bufscale.pool_size"/ ])
{
	my ($value, $message) = @$case;
	my (undef, undef, $error) =
	  $node->psql('postgres', "ALTER SYSTEM SET bufscale.pool_size = $value");
	like($error, $message, "ALTER SYSTEM refuses $value");

	my $offset = -s $node->logfile;
	$node->append_conf('postgresql.auto.conf', "bufscale.pool_size = $value");
	$node->reload;
	$node->wait_for_log($message, $offset);
	is( sql(
			$node, 'SET debug_parallel_query = on;
			SELECT target_buffers, active_buffers FROM bufscale_pool'),
		"$small|$small",
		"in a file, $value changes nothing");
}
ask_for($node, 0);
await_pool($node, "(active_buffers, state) = ($large, 'steady')");

sql($node, "CREATE DATABASE old");
is( $node->safe_psql(
		'old', "CREATE EXTENSION bufscale VERSION '1.2';
		SELECT active_buffers FROM bufscale_pool;
		CREATE VIEW mine AS SELECT * FROM bufscale_pool, bufscale_pool() f (a, b, c, d);
		CREATE ROLE watcher;
		GRANT SELECT ON bufscale_pool, mine TO watcher;
		GRANT EXECUTE ON FUNCTION bufscale_pool() TO watcher;
		ALTER EXTENSION bufscale UPDATE;
		SET ROLE watcher;
		SELECT c, state FROM mine, LATERAL (SELECT state FROM bufscale_pool) p"),
	"$large\n$large|steady",
	'version 1.2 works, and an update keeps dependent views and grants');
like(
	($node->psql('postgres', 'SET ROLE watcher; SELECT bufscale_pool_progress()'))[2],
	qr/permission denied/,
	'others may not see the progress');

# The standing pins of hot pages hold nothing up, and a small pool has few marks.
SKIP:
{
	skip 'injection points are not supported by this build', 3
	  unless $ENV{enable_injection_points} eq 'yes';

	$node->append_conf('postgresql.conf', 'bufscale.hot_pages = on');
	resize($node, $large);
	$node->restart;
	sql($node, "SELECT injection_points_attach('hot-page-no-cooling', 'notice')");
	read_pages($node, 'cold', 0, 6000, 1);
	read_pages($node, 'hot', 0, 60, 5);
	sql($node, "SELECT test_bufscale_sample('hot', n, 50) FROM generate_series(0, 59) n");
	cmp_ok(stat_value($node, 'hot_pages_marked'), '>', 40, 'pages in the tails are marked');
	resize($node, $small);
	is(pages_in_pool($node, 'hot'), 60, 'they move');

	# A later page may cost others their marks, so look after each.
	my @marked = sql(
		$node, join '', map {
			"SELECT FROM test_bufscale_sample('hot', $_, 50);
			 SELECT value FROM bufscale_stats WHERE name = 'hot_pages_marked';"
		} 0 .. 59) =~ /\d+/g;
	is(max(@marked), int($small / 256) * 4, 'fewer are marked again');
	resize($node, $large);
}

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
foreach my $size ($small, $large, 200)
{
	sql($node, "INSERT INTO t SELECT i, repeat('y', 1000) FROM generate_series(1, 5000) i");
	resize($standby, $size);
	sql($node, 'UPDATE t SET n = n + 1 WHERE n % 3 = 0');
}
$node->wait_for_replay_catchup($standby);
my $digest = 'SELECT count(*), sum(n), sum(hashtext(pad)) FROM t';
is(sql($standby, $digest), sql($node, $digest), 'a standby changes size as it replays');
is(sql($node, 'SELECT active_buffers FROM bufscale_pool'),
	$large, 'and the primary keeps its own');
is_consistent($standby, 'on the standby');

# The buffers that a growth brings are used first.  The others stay untouched, and
# so must get no huge pages.
sub huge_megabytes
{
	await_huge_pages($node);
	return sql($node, 'SELECT huge_page_bytes >> 20 FROM bufscale_pool');
}

$standby->stop;
sparse_table($node, 'wide', 15000);
$node->append_conf('postgresql.conf', "shared_buffers = 32768\nhuge_pages = try");
$node->append_conf('postgresql.auto.conf', 'bufscale.pool_size = 16384');
$node->restart;
resize($node, 32768);
my $before = huge_megabytes();
read_pages($node, 'wide', 0, 15000, 1);
cmp_ok(huge_megabytes() - $before, '<', 25, 'after a growth, huge pages take little more');

done_testing();
