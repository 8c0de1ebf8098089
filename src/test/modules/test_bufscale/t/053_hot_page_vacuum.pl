# Copyright (c) 2026, the bufscale contributors

# VACUUM does not move rows under a cursor whose pin is only recorded, and nor
# does its replay on a standby.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Cluster;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  unless $ENV{enable_injection_points} eq 'yes';

my $primary = start_node("shared_buffers = 16384\nbufscale.hot_pages = on",
	allows_streaming => 1);
my $no_cooling = "SELECT injection_points_attach('hot-page-no-cooling', 'notice')";

# An old snapshot must not be what protects the rows, so they are dead to all.
# The page is nearly empty, so nothing but VACUUM prunes it.
sub make_dead_rows
{
	return sql($primary,
		"BEGIN; INSERT INTO t SELECT 0 FROM generate_series(1, 10); ROLLBACK");
}

# Open a cursor that stands on the marked page.  Returns the session and buffer.
sub open_cursor
{
	my ($node) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);
	my $buffer = $session->query_safe("SELECT test_bufscale_sample('t', 0, 100)");

	is($session->query_safe('BEGIN; DECLARE c CURSOR FOR TABLE t; FETCH c'), 1, 'a row');
	is( sql($node, "SELECT test_bufscale_holds($buffer)"),
		'marked, 2 pins, 1 sharers',
		"the cursor's pin is recorded");
	return ($session, $buffer);
}

sql($primary, 'CREATE TABLE t AS SELECT generate_series(1, 3) n');
sql($primary, 'VACUUM FREEZE t');
$primary->backup('backup');

my $standby = PostgreSQL::Test::Cluster->new('standby');

$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->append_conf('postgresql.conf', 'max_standby_streaming_delay = -1');
$standby->start;
sql($_, $no_cooling) foreach $primary, $standby;

# On the primary

make_dead_rows();
my ($cursor, $buffer) = open_cursor($primary);
my (undef, undef, $report) = $primary->psql('postgres', 'VACUUM VERBOSE t');

like($report, qr/tuples missed: 10 dead from 1 pages/, 'VACUUM leaves the page alone');
is($cursor->query_safe('FETCH ALL c; COMMIT'), "2\n3", 'the cursor goes on');
$cursor->quit;

sql($primary, 'INSERT INTO t VALUES (4)');
($cursor, $buffer) = open_cursor($primary);
my $vacuum = $primary->background_psql('postgres');

start_query($vacuum, 'VACUUM FREEZE t');
$primary->wait_for_event('client backend', 'BufferPin');
is($cursor->query_safe('FETCH ALL c; COMMIT'), "2\n3\n4", 'VACUUM FREEZE waits for the cursor');
$vacuum->query_safe('');
$_->quit foreach $cursor, $vacuum;

# On the standby

# Have a cursor stand on the page when the record of its pruning arrives.
sub prune_under_cursor
{
	make_dead_rows();
	sql($primary, 'SELECT pg_switch_wal()');
	$primary->wait_for_replay_catchup($standby);
	($cursor, $buffer) = open_cursor($standby);
	return sql($primary, 'VACUUM t; SELECT pg_switch_wal()');
}

prune_under_cursor();
$standby->wait_for_event('startup', 'BufferPin');
is( sql($standby, "SELECT test_bufscale_holds($buffer)"),
	'2 pins, 0 sharers',
	"replay has counted the cursor's pin, and waits");
is($cursor->query_safe('FETCH ALL c; COMMIT'), "2\n3\n4", 'the cursor goes on');
$cursor->quit;

$standby->append_conf('postgresql.conf', 'max_standby_streaming_delay = 0');
$standby->restart;
sql($standby, $no_cooling);
prune_under_cursor();
$primary->wait_for_replay_catchup($standby);
ok($standby->log_contains(qr/holding shared buffer pin for too long/),
	'replay that may not wait cancels the session for its pin');
$cursor->{run}->kill_kill;

is_consistent($standby, 'at the end');

done_testing();
