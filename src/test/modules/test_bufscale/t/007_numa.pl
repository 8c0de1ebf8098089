# Copyright (c) 2026, the bufscale contributors

# The server says truly whether it has placed the pool.  This holds on any
# machine; placement on several nodes takes a machine that has them.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node("shared_buffers = 1000\nhuge_pages = off");

# Returns whether the server started, and what it logged.
sub start_with
{
	my ($mode) = @_;

	$node->stop;
	$node->append_conf('postgresql.conf', "bufscale.numa = $mode");

	my $offset = -s $node->logfile;
	my $started = $node->start(fail_ok => 1);

	return ($started, slurp_file($node->logfile, $offset));
}

# Check the log against the registry, and return the log's verdict.
sub placement
{
	my ($mode, $log) = @_;
	my @lines = $log =~ /bufscale: NUMA placement (.*)/g;
	my $nodes = sql($node,
		"SELECT string_agg(n::text, ',' ORDER BY n)
		 FROM (SELECT DISTINCT node FROM bufscale_partitions) s (n)");

	is(scalar @lines, 1, "$mode: one line in the log");
	like(
		$lines[0],
		$nodes eq '' ? qr/^off: \w/ : qr/^on: 1000 buffers .* nodes? $nodes$/,
		"$mode: it agrees with the registry");
	return $lines[0];
}

is( placement('off', (start_with('off'))[1]),
	'off: bufscale.numa is off',
	'off places nothing');
is( stat_value($node, 'local_allocations') +
	  stat_value($node, 'remote_allocations'),
	0,
	'no allocation is local or remote then');

my $has_libnuma = check_pg_config('#define USE_LIBNUMA 1');
my ($failed, $policies, $error) = $node->psql('postgres',
	'SET ROLE pg_monitor; SELECT DISTINCT policy, node FROM bufscale_placement'
);
if ($failed || !$has_libnuma)
{
	like($error, qr/NUMA is not supported/, 'the view says that it cannot tell');
}
else
{
	is($policies, 'none|', 'the view shows no policy');
}

my ($started, $log) = start_with('auto');
ok($started, 'auto always starts');
unlike(placement('auto', $log), qr/ node \d+$/, 'auto leaves one node alone');
like($log, qr/placement off: .* without libnuma/, 'auto names the missing library')
  unless $has_libnuma;

($started, $log) = start_with('on');
if ($started)
{
	ok($has_libnuma, 'on needs libnuma');
	like(placement('on', $log), qr/^on:/, 'on places the pool if it starts');

	sparse_table($node, 'big', 3000);
	sql($node,
		"SELECT count(test_bufscale_read('big', b)) FROM generate_series(0, 2999) b"
	);
	is_consistent($node, 'with a placed pool');

	is( sql(
			$node, q{
			SELECT sum(value) FILTER (WHERE name ~ '^(local|remote)_') >= 3000
			FROM bufscale_stats}),
		't',
		'allocations are counted as local or remote');
	is( sql(
			$node, q{
			SELECT sum(size) = 1000 * current_setting('block_size')::int
			FROM (SELECT DISTINCT off, size FROM bufscale_placement
				  WHERE name = 'Buffer Blocks' AND policy = 'node') s}),
		't',
		'the view shows all blocks as placed');
	is( sql(
			$node, q{
			SELECT DISTINCT policy FROM bufscale_placement
			WHERE name = 'Shared Buffer Lookup Table'}),
		'interleave',
		'and the lookup table as interleaved');
}
else
{
	like(
		$log,
		qr/FATAL: .*could not place shared buffers on NUMA nodes: \w.*\n.*HINT: /,
		'on refuses to start, and says why');
}

done_testing();
