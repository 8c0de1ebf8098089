# Copyright (c) 2026, the bufscale contributors

# A reader stops between the steps of reusing its snapshot, while all its rows are
# updated, pruned and vacuumed.  It must then see all the old rows or all the new.

use strict;
use warnings FATAL => 'all';

use Config;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  unless $ENV{enable_injection_points} eq 'yes';
plan skip_all => 'this architecture may need the lock to read the count'
  unless $Config{archname} =~ /x86_64|amd64|x64|aarch64|arm64|ppc64|powerpc64/;

my $primary = PostgreSQL::Test::Cluster->new('primary');
$primary->init(allows_streaming => 1);
$primary->append_conf('postgresql.conf',
	"autovacuum = off\nmax_standby_streaming_delay = -1\nmax_prepared_transactions = 1");
$primary->start;
$primary->safe_psql(
	'postgres', q{
	CREATE EXTENSION injection_points;
	CREATE TABLE t WITH (vacuum_truncate = off) AS SELECT generate_series(1, 500) id, 0 version});
$primary->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'backup', has_streaming => 1);
$standby->start;

my $read = 'SELECT count(*), min(version), max(version) FROM t';
my $version = 0;

# The observer stays connected, since a stopped reader can hold up connections.
my ($node, $reader, $pid, $observer);

sub rows_of
{
	return "500|$_[0]|$_[0]";
}

sub update_rows
{
	$version++;
	$primary->safe_psql('postgres', "UPDATE t SET version = $version");
	return;
}

# A scan prunes what it can, and VACUUM removes the rest.
sub remove_old_rows
{
	$primary->safe_psql('postgres', "$read; VACUUM t");
	return;
}

# Replay raises the count at times of its own, so it pauses while we rely on that.
sub hold_replay
{
	$primary->wait_for_replay_catchup($standby);
	$standby->safe_psql('postgres', 'SELECT pg_wal_replay_pause()');
	$standby->poll_query_until('postgres', "SELECT pg_get_wal_replay_pause_state() = 'paused'")
	  or die 'replay did not pause';
	return;
}

sub resume_replay
{
	$standby->safe_psql('postgres', 'SELECT pg_wal_replay_resume()');
	return;
}

# Leave the reader with a current snapshot, and with nothing to look up in catalogs.
sub attach
{
	my ($point, $action) = @_;
	my $attach = "SELECT injection_points_attach('snapshot-reuse-$point', '$action')";

	$reader->query_safe(
		"$read; $attach, injection_points_detach('snapshot-reuse-$point'); $attach");
	return;
}

sub detach
{
	$node->safe_psql('postgres', "SELECT injection_points_detach('snapshot-reuse-$_[0]')");
	return;
}

# Start a read, by default in a new transaction that has just one snapshot.
sub stop_reader
{
	my ($point, $begin) = @_;

	$begin //= 'BEGIN ISOLATION LEVEL REPEATABLE READ;';
	hold_replay();
	attach($point, 'wait');
	$reader->query_until(qr/started\n/, "\\echo started\n$begin $read;\n");
	$node->wait_for_event('client backend', "snapshot-reuse-$point");
	detach($point);
	resume_replay();
	return;
}

# Returns what the reader then reads.
sub wake_reader
{
	$observer->query_safe("SELECT injection_points_wakeup('snapshot-reuse-$_[0]')");
	return $reader->query_safe('');
}

# Like poll_query_until(), but in a session that is open already.
sub await_answer
{
	my ($session, $query, $answer) = @_;
	my $deadline = time() + $PostgreSQL::Test::Utils::timeout_default;

	until ($session->query_safe($query) eq $answer)
	{
		die "timed out waiting for $answer" if time() > $deadline;
	}
	return;
}

sub await_replay_event
{
	my ($event) = @_;

	await_answer($observer, "SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'startup'", $event);
	return;
}

sub reader_xmin
{
	return $node->safe_psql('postgres',
		"SELECT backend_xmin FROM pg_stat_activity WHERE pid = $pid");
}

# Does a read do without the lock, after the primary has run some statements?
sub reuses_after
{
	my ($sql) = @_;

	hold_replay();
	attach('done', 'notice');
	$primary->safe_psql('postgres', $sql);
	$reader->{stderr} = '';
	$reader->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT; COMMIT');
	my $reused = $reader->{stderr} =~ /snapshot-reuse-done/;
	$reader->{stderr} = '';
	detach('done');
	resume_replay();
	return $reused;
}

sub connect_reader
{
	($node) = @_;

	$_->quit foreach grep { defined } $reader, $observer;
	($reader, $observer) = map { $node->background_psql('postgres') } 1, 2;
	$pid = $reader->query_safe('SELECT pg_backend_pid() FROM injection_points_set_local()');
	return;
}

foreach my $server ($standby, $primary)
{
	connect_reader($server);
	my $name = $node->name;
	ok(reuses_after($read), "$name: reads by others leave a snapshot reusable");

	# The old rows are gone before the xmin is published.
	stop_reader('before-publish');
	update_rows();
	remove_old_rows();
	$primary->wait_for_replay_catchup($standby);
	is(wake_reader('before-publish'), rows_of($version), "$name: a late xmin is not trusted");
	$reader->query_safe('COMMIT');

	# The xmin is seen, and then withdrawn.
	attach('failed', 'wait');
	stop_reader('before-recheck');
	isnt(reader_xmin(), '', "$name: the xmin is published before the recheck");
	update_rows();
	remove_old_rows();
	await_replay_event('LockFastPath') if $node == $standby;
	$observer->query_safe("SELECT injection_points_wakeup('snapshot-reuse-before-recheck')");
	$node->wait_for_event('client backend', 'snapshot-reuse-failed');
	detach('failed');
	is(reader_xmin(), '', "$name: and withdrawn after a commit");
	is(wake_reader('failed'), rows_of($version), "$name: which the reader then sees");
	$primary->wait_for_replay_catchup($standby);
	is($reader->query_safe("$read; COMMIT"), rows_of($version), "$name: replay does not wait for the reader");

	# The snapshot has been reused, so its rows must stay.
	stop_reader('done');
	update_rows();
	remove_old_rows();
	await_replay_event('RecoveryConflictSnapshot') if $node == $standby;
	is(wake_reader('done'), rows_of($version - 1), "$name: a reused snapshot keeps its rows");
	$reader->query_safe('COMMIT');

	# The xmin of an older snapshot is not ours to withdraw.
	$primary->wait_for_replay_catchup($standby);
	$reader->query_safe("BEGIN; DECLARE older CURSOR FOR $read");
	my $xmin = reader_xmin();
	stop_reader('before-recheck', '');
	update_rows();
	$primary->wait_for_replay_catchup($standby);
	is(wake_reader('before-recheck'), rows_of($version), "$name: a later statement sees a commit");
	is(reader_xmin(), $xmin, "$name: while a cursor keeps its xmin");
	remove_old_rows();
	await_replay_event('RecoveryConflictSnapshot') if $node == $standby;
	is($reader->query_safe('FETCH older; COMMIT'), rows_of($version - 1), "$name: and its rows");
}

# Every kind of end raises the count.
my $write = 'UPDATE t SET id = id WHERE id = 1';
ok(!reuses_after($_), "no reuse after: $_")
  foreach $write, "BEGIN; $write; ROLLBACK",
  "BEGIN; $write; PREPARE TRANSACTION 'p'", "COMMIT PREPARED 'p'";

# An imported snapshot is older than the count says.
my $exporter = $primary->background_psql('postgres');
my $id = $exporter->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot()');
update_rows();
is( $reader->query_safe(
		"BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT '$id'; $read; COMMIT"),
	rows_of($version - 1),
	'an imported snapshot has the old rows');
is($reader->query_safe($read), rows_of($version), 'and is not reused');
$exporter->query_safe('COMMIT');

$primary->append_conf('postgresql.conf', 'bufscale.lockfree_snapshots = off');
$primary->reload;
await_answer($reader, 'SHOW bufscale.lockfree_snapshots', 'off');
ok(!reuses_after($read), 'a reload turns it off');

# A snapshot from before a promotion does not outlast it.
$exporter->query_safe('BEGIN; UPDATE t SET version = -1; SELECT pg_log_standby_snapshot()');
$primary->wait_for_replay_catchup($standby);
connect_reader($standby);
$reader->query_safe($read);
$standby->promote;
is($reader->query_safe($read), rows_of($version), 'a promotion aborts what was running');
$standby->safe_psql('postgres', 'UPDATE t SET version = -2');
is($reader->query_safe($read), rows_of(-2), 'and the first commit after it is seen');

$_->quit foreach $exporter, $reader, $observer;
done_testing();
