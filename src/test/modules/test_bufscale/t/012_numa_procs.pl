# Copyright (c) 2026, the bufscale contributors

# PGPROCs are handed out from their partitions, and none is lost.  On a machine
# with one node, bufscale.numa = on takes the same paths as on a larger one.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	q{
huge_pages = off
bufscale.numa = off
superuser_reserved_connections = 2
max_locks_per_transaction = 1024});

sql($node, 'CREATE ROLE ordinary LOGIN');
$node->stop;
command_ok(
	[
		$ENV{PG_REGRESS},
		'--config-auth' => $node->data_dir,
		'--create-role' => 'ordinary'
	],
	'the role may connect');

foreach my $mode ('off', 'on')
{
	$node->append_conf('postgresql.conf', "bufscale.numa = $mode");
	if (!$node->start(fail_ok => 1))
	{
		is($mode, 'on', 'only a server that must place may refuse to start');
		last;
	}

	my $session = $node->background_psql('postgres');

	is( $session->query_safe(
			q{
			SELECT bool_and(first_proc = previous + 1 AND last_proc >= first_proc),
				   sum(last_proc - first_proc + 1) FILTER (WHERE kind = 'client backend')
			FROM (SELECT *, lag(last_proc, 1, -1) OVER (ORDER BY partition) AS previous
				  FROM bufscale_procs) p}),
		't|10',
		"$mode: the partitions tile the PGPROCs");
	await_answer($session,
		"SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'checkpointer'", 1);
	is( $session->query_safe(
			q{
			SELECT string_agg(DISTINCT kind, ',' ORDER BY kind)
			FROM pg_stat_get_backend_idset() n
			JOIN bufscale_procs ON n BETWEEN first_proc AND last_proc
			WHERE pg_stat_get_backend_pid(n) IN
				(SELECT pid FROM pg_stat_activity
				 WHERE backend_type IN ('client backend', 'checkpointer'))}),
		'auxiliary,client backend',
		"$mode: processes are in partitions of their kind");
	is( $session->query_safe(
			'SELECT count(node) + count(fast_path_node) FROM bufscale_procs'),
		0,
		'off: no partition has a node') if $mode eq 'off';

	# Twice, so that the second round gets the PGPROCs that the first returned
	foreach my $round (1, 2)
	{
		my @others = map {
			$node->background_psql('postgres',
				connstr => $node->connstr('postgres') . ' user=ordinary')
		} (1 .. 7);
		my $used = "SELECT sum(used_procs) FROM bufscale_procs
					WHERE kind = 'client backend'";

		is($session->query_safe($used), 8, "$mode: each has its own PGPROC");

		# Within a partition the lowest is taken, not the one free the longest.
		is( $session->query_safe(
				'SELECT max(n) FROM pg_stat_get_backend_idset() n WHERE n < 10'),
			7,
			'on: a PGPROC that was returned is found again in its partition')
		  if $session->query_safe(
			'SELECT count(*) FROM bufscale_procs
			 WHERE last_proc - first_proc = 9 AND first_proc = 0 AND node IS NOT NULL');
		$node->connect_fails(
			'dbname=postgres user=ordinary',
			"$mode: only the reserved ones are left",
			expected_stderr => qr/remaining connection slots are reserved/);

		# Leave in another order than we came.
		$others[$_]->quit foreach (3, 0, 6, 1, 5, 2, 4);
		await_answer($session, $used, 1);
	}
	$session->quit;
	$node->stop;
}

done_testing();
