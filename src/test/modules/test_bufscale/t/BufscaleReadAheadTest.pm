# Copyright (c) 2026, the bufscale contributors

# What the tests of bufscale.read_ahead share.

package BufscaleReadAheadTest;

use strict;
use warnings FATAL => 'all';

use BufscaleTest;
use Exporter 'import';
use Test::More;

our @EXPORT = qw(
  start_read_ahead_node
  evict_all
  trace
  hints_most
  hints_none
);

# Start a server with a table "t" of 2000 pages, 20 rows to each.  Its rows are
# in the order of "id".  Rows with neighboring "k" are far apart.  The planner
# takes plain index scans and nested loops, unless a test lets it do otherwise.
sub start_read_ahead_node
{
	my ($conf) = @_;
	my $node = start_node(
		"shared_buffers = 128MB\nmax_parallel_workers_per_gather = 0\n"
		  . "log_statement = none\njit = off\neffective_io_concurrency = 16\n"
		  . join('',
			map { "enable_$_ = off\n" }
			  qw(seqscan bitmapscan hashjoin mergejoin memoize))
		  . ($conf // ''));

	sql($node, q{
		CREATE TABLE t (id int, k int, pad text);
		INSERT INTO t
			SELECT id, id * 7919 % 40000,
				   repeat('x', current_setting('block_size')::int / 21 - 35)
			FROM generate_series(0, 39999) id;
		CREATE UNIQUE INDEX t_id ON t (id) WITH (fillfactor = 10);
		CREATE INDEX t_k ON t (k);
		VACUUM (FREEZE, ANALYZE) t});
	return $node;
}

my $ours = q{pg_buffercache JOIN pg_class c USING (relfilenode)
	WHERE c.relnamespace = 'public'::regnamespace AND relforknumber = 0};

# A statement that takes the pages of all our tables and indexes out of the pool
sub evict_all
{
	return "SELECT FROM (SELECT count(pg_buffercache_evict(bufferid)) FROM $ours) s;";
}

# Run statements on an empty pool, with reading ahead forced on.  A single query
# is planned beforehand, since that may read pages too.  Return how many pages
# were hinted, read, and hinted but not read.  A pattern may select relations.
sub trace
{
	my ($node, $statements, %options) = @_;
	my $relations = $options{only} // '\w+';
	my $prepare = '';
	my ($out, $err);

	if ($statements !~ /;/)
	{
		$prepare = "PREPARE q AS $statements; EXPLAIN EXECUTE q;";
		$statements = 'EXECUTE q';
	}
	$node->psql(
		'postgres', qq{
		SET bufscale.debug_read_ahead = on; @{[ $options{set} // '' ]};
		BEGIN; $prepare @{[ evict_all() ]}
		SET client_min_messages = debug2; $statements; RESET client_min_messages;
		SET enable_hashjoin = on;
		SELECT 'read ' || relblocknumber || ' of "' || relname || '"' FROM $ours;
		ROLLBACK},
		stdout => \$out,
		stderr => \$err,
		on_error_die => 1);

	my %read = map { $_ => 1 } $out =~ /^read (\d+ of "$relations")/mg;
	my @hinted = $err =~ /reading ahead block (\d+ of "$relations")/g;

	return (scalar @hinted, scalar keys %read,
		scalar grep { !$read{$_} } @hinted);
}

# Check that a share of the pages that are read had hints, and that few of the
# hints, or by default none, were in vain.
sub hints_most
{
	my ($node, $statements, $name, %options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($hinted, $read, $wasted) = trace($node, $statements, %options);

	return ok(
		$read >= 20
		  && $hinted - $wasted >= ($options{share} // 0.85) * $read
		  && $wasted <= ($options{waste} // 0) * $read,
		"$name: $read read, $hinted hinted, $wasted in vain");
}

sub hints_none
{
	my ($node, $statements, $name, %options) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my ($hinted, $read) = trace($node, $statements, %options);

	return ok($read > 0 && $hinted <= ($options{but} // 0),
		"$name: $read read, $hinted hinted");
}

1;
