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
  restart_with
  is_consistent
  sparse_table
  stat_value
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

1;
