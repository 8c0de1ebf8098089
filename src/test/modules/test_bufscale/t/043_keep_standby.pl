# Copyright (c) 2026, the bufscale contributors

# A standby keeps tables, by its own file or by the database's value.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleKeepTest;
use BufscaleTest;
use PostgreSQL::Test::Cluster;
use Test::More;

my $primary = start_keep_node(allows_streaming => 1);
my $fill = 'INSERT INTO a SELECT generate_series(1, 2000)';

sql($primary,
	"CREATE TABLE a (i int) WITH (fillfactor = 10); $fill;
	 CREATE TABLE b AS SELECT 1");
$primary->backup('backup');

my $standby = PostgreSQL::Test::Cluster->new('standby');

$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->append_conf('postgresql.conf', "bufscale.keep_relations = 'a'");
$standby->start;

sub replay
{
	my ($commands) = @_;

	sql($primary, $commands);
	$primary->wait_for_replay_catchup($standby);
	return;
}

sub outlasts_load
{
	my ($name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	sql($standby, "SELECT util.load('a')");
	churn($standby);
	return is(sql($standby, "SELECT util.resident('a') = util.pages('a')"),
		't', $name);
}

outlasts_load('a standby keeps what its own file names');
is(kept($primary), '', 'the primary does not');

replay("TRUNCATE a; $fill");
outlasts_load('a new session catches up with a TRUNCATE');

# An open session learns of a change during one command, and acts after it.
my $session = $standby->background_psql('postgres');

sub kept_in_session
{
	$session->query_safe('SELECT 1');
	return $session->query_safe('SELECT util.kept()');
}

replay('VACUUM FULL a; CREATE INDEX ai ON a (i)');
is(kept_in_session(), 'a ai', 'an open session follows replayed DDL');
replay("ALTER DATABASE postgres SET bufscale.keep_relations = 'b'");
is(kept_in_session(), 'b', 'and a replayed ALTER DATABASE');
replay('ALTER DATABASE postgres RESET ALL');
is(kept_in_session(), 'a ai', 'and its reset');

set_on_server($standby, 'bufscale.keep_relations', 'b');
becomes(\&kept_in_session, 'b', 'and a reload');
$session->quit;

set_on_server($standby, 'bufscale.keep_relations', 'a');
set_on_server($standby, 'bufscale.keep_limit', 1);
becomes(sub { sql($standby, "SELECT util.load('a')"); kept_count($standby) },
	10, 'the limit can be lowered in recovery');
is_consistent($standby, 'in recovery');

set_on_server($standby, 'bufscale.keep_limit', 25);
becomes(sub { sql($standby, "SELECT util.load('a')"); kept_count($standby) > 10 },
	1, 'and raised again');
$standby->promote;
sql($standby, "TRUNCATE a; $fill");
outlasts_load('keeping goes on after promotion');
is_consistent($standby, 'after promotion');

done_testing();
