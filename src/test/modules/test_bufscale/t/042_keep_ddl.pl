# Copyright (c) 2026, the bufscale contributors

# What belongs to a kept table, and how keeping follows it through DDL.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleKeepTest;
use BufscaleTest;
use Test::More;

my $node = start_keep_node();

# One session does it all, so that no new one can make up for what it misses.
my $session = $node->background_psql('postgres');

sub after
{
	my ($commands, $expected, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$session->query_safe($commands);
	return is($session->query_safe('SELECT util.kept()'),
		$expected, $name // $commands);
}

my $fill = "INSERT INTO t VALUES (1, repeat('x', 5000))";
my $family = 't t_pkey toast toast_index';

$session->query_safe('SET client_min_messages = warning');
after("ALTER DATABASE postgres SET bufscale.keep_relations = 't, p, s.m'",
	'', 'names may come before their tables');
after(
	"CREATE TABLE t (i int PRIMARY KEY, x text STORAGE EXTERNAL); $fill",
	$family,
	'a table is kept with its index and its TOAST table');

after($_, $family)
  foreach (
	"TRUNCATE t; $fill",
	"BEGIN; TRUNCATE t; $fill; COMMIT",
	'BEGIN; TRUNCATE t; ROLLBACK',
	'BEGIN; DROP TABLE t; ROLLBACK',
	'VACUUM FULL t',
	'CLUSTER t USING t_pkey',
	'REINDEX TABLE t',
	'REINDEX TABLE CONCURRENTLY t',
	'ALTER TABLE t ALTER i TYPE bigint',
	'ALTER TABLE t SET UNLOGGED',
	'ALTER TABLE t SET LOGGED');

$session->query_safe(
	"SET allow_in_place_tablespaces = on; CREATE TABLESPACE ts LOCATION '';
	 ALTER TABLE t SET TABLESPACE ts; SELECT util.load('t')");
is( $session->query_safe(
		"SELECT test_bufscale_is_kept(bufferid) FROM util.buffers
		 WHERE relfilenode = pg_relation_filenode('t')"),
	't',
	'SET TABLESPACE');
after('ALTER TABLE t SET TABLESPACE pg_default', $family);

after('ALTER TABLE t RENAME TO u', '');
after('ALTER TABLE u RENAME TO t', $family);
after('CREATE TEMP TABLE t (i int); ANALYZE public.t; DROP TABLE pg_temp.t',
	$family);
after('DROP TABLE t; CREATE TABLE t AS SELECT 1 AS i', 't');
after('CREATE INDEX ti ON t (i)', 't ti');
after('CREATE INDEX CONCURRENTLY tj ON t (i); DROP INDEX ti', 't tj');
after('CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1)',
	'child t tj');
after('DROP TABLE t CASCADE', '');
is(kept_count($node), 0, 'dropped tables leave no kept buffers');

after('CREATE SCHEMA r; CREATE MATERIALIZED VIEW r.m AS SELECT 1', '');
after('ALTER SCHEMA r RENAME TO s', 's.m');
after('REFRESH MATERIALIZED VIEW s.m', 's.m');
after('ALTER MATERIALIZED VIEW s.m SET SCHEMA public', '');

# Partitions

after(
	'CREATE TABLE p (i int PRIMARY KEY) PARTITION BY LIST (i);
	 CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
	 CREATE TABLE q PARTITION OF p DEFAULT PARTITION BY LIST (i);
	 CREATE TABLE q2 PARTITION OF q FOR VALUES IN (2);
	 CREATE TABLE q3 (i int PRIMARY KEY);
	 INSERT INTO p VALUES (1), (2); INSERT INTO q3 VALUES (3)',
	'p1 p1_pkey q2 q2_pkey',
	'partitions are kept at all levels');
after(
	'ALTER TABLE q ATTACH PARTITION q3 FOR VALUES IN (3)',
	'p1 p1_pkey q2 q2_pkey q3 q3_pkey');
after('ALTER TABLE p DETACH PARTITION q', 'p1 p1_pkey');
after('TRUNCATE p; INSERT INTO p VALUES (1)', 'p1 p1_pkey');
after("ALTER DATABASE postgres SET bufscale.keep_relations = 'q_pkey'",
	'q2_pkey q3_pkey', 'an index can be kept alone');

# A catalog whose file is not recorded in pg_class
$session->query_safe(
	"ALTER DATABASE postgres SET bufscale.keep_relations = 'pg_type';
	 VACUUM FULL pg_type; SELECT util.load('pg_type')");
like($session->query_safe('SELECT util.kept()'),
	qr/^pg_type\b/, 'a mapped catalog is followed');

# New pages stay.
$session->query_safe(
	"ALTER DATABASE postgres SET bufscale.keep_relations = 't';
	 CREATE TABLE t (i int) WITH (fillfactor = 10); TRUNCATE t;
	 INSERT INTO t SELECT generate_series(1, 2000)");
churn($node);
is(sql($node, "SELECT util.resident('t') = util.pages('t')"),
	't', 'a refilled table outlasts a load');
$session->query_safe('DELETE FROM t; VACUUM t');
cmp_ok(kept_count($node), '<', 10, 'pages that VACUUM cuts off are let go');
is_consistent($node, 'after that');

# Nobody waits for the sake of keeping.

my $other = $node->background_psql('postgres');

$other->query_safe('BEGIN; TRUNCATE t');
is(sql($node, 'SELECT 1'), 1, 'a lock on a kept table stops no new session');
$other->query_safe('ROLLBACK; BEGIN; LOCK pg_inherits');
$session->query_safe(
	"ALTER DATABASE postgres SET bufscale.keep_relations = 'p1'");
$other->query_safe('COMMIT');
becomes(sub { $session->query_safe('SELECT util.kept()') },
	'p1 p1_pkey', 'a locked catalog only delays the change');

SKIP:
{
	skip 'injection points are not supported by this build', 5
	  unless $ENV{enable_injection_points} eq 'yes';

	my $point = 'keep-relations-before-store';

	my $pause = sub {
		$other->query_safe(
			"SELECT injection_points_set_local();
			 SELECT injection_points_attach('$point', 'wait')");
		start_query($other, 'REINDEX TABLE p1');
		await_waiters($session, 1, $point);
	};

	# A session stores an old list over a newer one, and then stays idle.
	$pause->();
	$session->query_safe('VACUUM FULL p1');
	$session->query_safe(
		"SELECT injection_points_detach('$point'), injection_points_wakeup('$point')"
	);
	$other->query_until(qr/done/, "\\echo done\n");
	after('', 'p1 p1_pkey', 'a late list is put right');

	$pause->();
	$session->query_safe(
		"SELECT injection_points_detach('$point'), pg_cancel_backend(pid)
		 FROM pg_stat_activity WHERE wait_event = '$point'");
	is($other->query_safe('SELECT 1'),
		1, 'a cancel ends the lookup, but fails no command that is done');

	# query_safe() would die if the client were told.
	my $offset = -s $node->logfile;

	$session->query_safe("SELECT injection_points_attach('$point', 'error')");
	after('VACUUM FULL p1', '', 'an error in the lookup spares the session');
	ok( $node->log_contains(
			qr/WARNING:  could not look up the names .*$point/, $offset),
		'it is logged');
	$session->query_safe("SELECT injection_points_detach('$point')");
	becomes(sub { $session->query_safe('SELECT util.kept()') },
		'p1 p1_pkey', 'and the lookup is repeated');
}
$other->quit;

# More files than the list has room for: 512, and one for every six buffers.

$session->query_safe(
	q{DO $$ BEGIN
		CREATE TABLE many (i int) PARTITION BY LIST (i);
		FOR i IN 1..340 LOOP
			EXECUTE format('CREATE TABLE many%s PARTITION OF many FOR VALUES IN (%1$s)', i);
		END LOOP;
		CREATE INDEX ON many (i);
	  END $$;
	  ALTER DATABASE postgres SET bufscale.keep_relations = 'p1, many'});
like($session->query_safe('SELECT util.kept()'),
	qr/p1 p1_pkey$/, 'the first names are served when the list is full');
ok( $node->log_contains(
		qr/WARNING: .* covers 684 tables and indexes .* room for only 678/),
	'and the rest is reported');
$session->quit;
is_consistent($node, 'after DDL');

done_testing();
