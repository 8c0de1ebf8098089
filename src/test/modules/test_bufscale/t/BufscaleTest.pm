# Copyright (c) 2026, the bufscale contributors

# Set-up and checks that the tests of this module share.

package BufscaleTest;

use strict;
use warnings FATAL => 'all';

use Exporter 'import';
use PostgreSQL::Test::Cluster;
use Test::More;

our @EXPORT = qw(
  start_node
  sql
  writer_pid
  restart_with
  is_consistent
  sparse_table
  stat_value
  await_answer
  await_waiters
  await_huge_pages
  start_query
  reload_with
  undumped_megabytes
);

# Start a server in which no background process uses buffers unasked.
sub start_node
{
	my ($conf, %init) = @_;
	my $node = PostgreSQL::Test::Cluster->new('main');

	$node->init(%init);
	$node->append_conf(
		'postgresql.conf', qq(
autovacuum = off
bgwriter_lru_maxpages = 0
bufscale.hot_pages = off
bufscale.warm_start = off
checkpoint_timeout = 1d
max_connections = 10
max_logical_replication_workers = 0
$conf));
	$node->start;
	sql($node, 'CREATE EXTENSION test_bufscale');
	sql($node, 'CREATE EXTENSION bufscale; CREATE EXTENSION pg_buffercache');
	sql($node, 'CREATE EXTENSION injection_points')
	  if $ENV{enable_injection_points} eq 'yes';
	return $node;
}

sub sql
{
	my ($node, $query) = @_;

	return $node->safe_psql('postgres', $query);
}

# The background writer may be late to show itself after a start.
sub writer_pid
{
	my ($node) = @_;
	my $query =
	  "SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'";

	$node->poll_query_until('postgres', "SELECT EXISTS ($query)")
	  or die 'there is no background writer';
	return sql($node, $query);
}

sub restart_with
{
	my ($node, $buffers, $partitions) = @_;

	$node->append_conf('postgresql.conf',
		"shared_buffers = $buffers\nbufscale.partitions = $partitions");
	$node->restart;
	return;
}

sub is_consistent
{
	my ($node, $when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(sql($node, 'SELECT test_bufscale_check()'),
		'', "consistent $when");
}

# Make a table of empty pages, none of which is in the pool.
sub sparse_table
{
	my ($node, $name, $pages) = @_;
	my $path = sql($node,
		"CREATE TABLE $name (); SELECT pg_relation_filepath('$name')");

	truncate($node->data_dir . "/$path",
		$pages * sql($node, 'SHOW block_size'))
	  or die "could not extend $path: $!";
	return;
}

sub stat_value
{
	my ($node, $name) = @_;

	return sql($node, "SELECT value FROM bufscale_stats WHERE name = '$name'");
}

# Like poll_query_until(), but this makes no connection, which would read pages.
sub await_answer
{
	my ($session, $query, $answer) = @_;
	my $deadline = time() + $PostgreSQL::Test::Utils::timeout_default;

	until ($session->query_safe($query) eq $answer)
	{
		die "timed out waiting for $answer from: $query" if time() > $deadline;
	}
	return;
}

# Wait until a session sees so many processes in a wait event.
sub await_waiters
{
	my ($session, $count, $event) = @_;

	await_answer($session,
		"SELECT count(*) FROM pg_stat_activity WHERE wait_event = '$event'", $count);
	return;
}

# Wait until the background writer has collapsed all that it is going to.  It
# also hibernates while it waits to retry, and the kernel often refuses a range
# that a backend is just filling.
sub await_huge_pages
{
	my ($node) = @_;

	$node->poll_query_until(
		'postgres', q{
		SELECT NOT test_bufscale_collapse_unfinished()
		FROM pg_stat_activity WHERE wait_event = 'BgwriterHibernate'}
	) or die 'the background writer does not finish with huge pages';
	return;
}

# Send a query and don't wait; $session->query_safe('') gets its result.
sub start_query
{
	my ($session, $query) = @_;

	$session->query_until(qr/started\n/, "\\echo started\n$query;\n");
	return;
}

# Change a setting, and wait until some sessions have noticed.
sub reload_with
{
	my ($node, $name, $value, @sessions) = @_;

	$node->append_conf('postgresql.conf', "$name = $value");
	$node->reload;
	await_answer($_, "SHOW $name", $value) foreach @sessions;
	return;
}

# How much shared memory Linux would leave out of a process's core dump.
sub undumped_megabytes
{
	my ($node, $pid) = @_;

	return sql(
		$node, qq{
		SELECT coalesce(sum(found[1]::bigint), 0)::bigint / 1024
		FROM regexp_split_to_table(pg_read_file('/proc/$pid/smaps'), '\\n(?=[0-9a-f]+-)') mapping,
			regexp_match(mapping, ' rw-s .*\\nSize: *(\\d+).*VmFlags:.* dd ') found});
}

1;
