# Copyright (c) 2026, the bufscale contributors

# The hands together behave like one clock over the whole pool.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('', allows_streaming => 1);
$node->append_conf('postgresql.conf', 'bufscale.replacement = clock');
$node->restart;
sparse_table($node, 'big', 20000);
restart_with($node, 1003, 4);

sub spread
{
	return sql($_[0], 'SELECT max(laps) - min(laps) FROM bufscale_partitions');
}

sub with_pins
{
	return "SELECT test_bufscale_read_with_pins('big', $_[0])";
}

# Pins

foreach my $range (
	split /\n/,
	sql($node,
		"SELECT first_buffer || ', ' || last_buffer FROM bufscale_partitions"))
{
	my ($first, $last) = split /, /, $range;

	is( sql($node, with_pins("$range, 0, 5000")),
		1003 - ($last - $first + 1),
		"with buffers $range pinned, reads use all the others");
}

foreach my $spare (1, 250, 251, 1003)
{
	is(sql($node, with_pins("1, 1003, $spare, 20")),
		1, "reads succeed with all but buffer $spare pinned");
}

my (undef, undef, $stderr) = $node->psql('postgres', with_pins('1, 1003, 0, 1'));
like($stderr, qr/no unpinned buffers available/, 'all buffers pinned');

# Put one hand far ahead, so that no tick leads to the only unpinned buffer.
my $searches = stat_value($node, 'pool_searches');
sql($node, 'SELECT test_bufscale_advance_hand(2, 1000000)');
is(sql($node, with_pins('1, 1003, 600, 20')),
	1, 'a buffer is found although no tick leads to it');
cmp_ok(stat_value($node, 'pool_searches'),
	'>', $searches, 'by a pass over the pool, when no sample has it');

# Level hands

my $scan = "SELECT count(test_bufscale_read('big', b))
			FROM generate_series(0, 19999) b";

$node->restart;
sql($node, $scan);
cmp_ok(sql($node, 'SELECT min(laps) FROM bufscale_partitions'),
	'>', 30, 'one busy backend moves every hand');
cmp_ok(spread($node), '<=', 0.2, 'and they stay level');

is( sql(
		$node, q{
		SELECT test_bufscale_sync_start() =
			   round(sum(laps * (last_buffer - first_buffer + 1)))
		FROM bufscale_partitions}),
	't',
	'StrategySyncStart() reports the sum of the hands');

sql($node,
	'SELECT test_bufscale_advance_hand(p, 5000000000) FROM generate_series(0, 3) p'
);
cmp_ok(sql($node, 'SELECT test_bufscale_sync_start()'),
	'>', 2e10, 'which goes on beyond 32 bits');
sql($node, $scan);
is(sql($node, "SELECT count(*) FROM pg_buffercache WHERE relfilenode IS NULL"),
	0, 'and so does the clock');

$node->restart;
$node->pgbench(
	'--no-vacuum --client=8 --transactions=10',
	0,
	[qr{processed: 80/80}],
	[qr{^$}],
	'concurrent misses',
	{
		'misses' => "SELECT count(test_bufscale_read('big', random(0, 19999)))
					 FROM generate_series(1, 2000)"
	});
is_consistent($node, 'after concurrent misses');

# Miss ratio.  One partition and one backend make the stock clock, except that
# searches are bounded.

sub misses
{
	my ($partitions, $block) = @_;

	restart_with($node, 2000, $partitions);
	return sql(
		$node, qq{
		SELECT FROM setseed(0.25);
		SELECT count(*) FILTER (WHERE missed AND i > 20000)
		FROM (SELECT i, test_bufscale_read('big', floor($block)::int) AS missed
			  FROM generate_series(1, 200000) i OFFSET 0) s});
}

foreach my $load (
	[ 'a skewed load', '20000 * random() ^ 5', 1.01 ],
	[ 'a uniform load', '2400 * random()', 1.01 ],
	[ 'a load that jumps', 'i / 20001 * 1800 + 1800 * random()', 1.06 ])
{
	my ($name, $block, $limit) = @$load;
	my $one_hand = misses(1, $block);

	foreach my $partitions (4, 13)
	{
		my $ratio = misses($partitions, $block) / $one_hand;

		note "$name, $partitions hands: $ratio of $one_hand misses";
		cmp_ok($ratio, '<=', $limit,
			"$partitions hands miss as seldom as one under $name");
	}
}

# A claim does not shrink because many connections are allowed.  The sum of the
# hands changes once for each claim.

$node->append_conf('postgresql.conf', 'max_connections = 1000');
restart_with($node, 16384, 1);
is( sql(
		$node, q{
		SELECT max(ticks - earlier)
		FROM (SELECT ticks, lag(ticks) OVER () AS earlier
			  FROM (SELECT test_bufscale_read('big', b), test_bufscale_sync_start() AS ticks
					FROM generate_series(0, 19999) b OFFSET 16500) s) s}),
	64,
	'claims have their full size with 1000 connections allowed');

# It does shrink if others move the hand by whole laps meanwhile.
is( sql(
		$node, q{
		SELECT max((ticks - earlier) % 16384)
		FROM (SELECT ticks, lag(ticks) OVER () AS earlier
			  FROM (SELECT test_bufscale_read('big', b), test_bufscale_advance_hand(0, 16384),
						   test_bufscale_sync_start() AS ticks
					FROM generate_series(0, 19999) b OFFSET 16500) s) s}),
	16,
	'but are small in a process that has little part in a lap');

restart_with($node, 2048, 4);
is( sql(
		$node, q{
		SELECT min(nullif(ticks - earlier, 0))
		FROM (SELECT ticks, lag(ticks) OVER () AS earlier
			  FROM (SELECT test_bufscale_read('big', b), test_bufscale_sync_start() AS ticks
					FROM generate_series(0, 5999) b OFFSET 4000) s) s}),
	16,
	'in a small pool they are still large enough to be cheap');
$node->append_conf('postgresql.conf', 'max_connections = 10');

# Recovery and single-user mode

restart_with($node, 300, 4);
$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
sql($node,
	'CREATE TABLE wide WITH (fillfactor = 10) AS SELECT generate_series(1, 60000)'
);
$node->wait_for_replay_catchup($standby);
cmp_ok(sql($standby, 'SELECT min(laps) FROM bufscale_partitions'),
	'>', 5, 'recovery moves every hand');
cmp_ok(spread($standby), '<=', 0.2, 'and they stay level');
is_consistent($standby, 'in recovery');
$standby->stop;
$node->stop;

SKIP:
{
	skip 'single-user mode cannot be tested on Windows', 1 if $windows_os;

	my $input = "$scan; SELECT min(laps) > 30 AND max(laps) - min(laps) <= 0.2
				 AS level FROM bufscale_partitions" =~ s/\n/ /gr;
	my $output;

	IPC::Run::run(
		[ 'postgres', '--single', '-D', $node->data_dir, 'postgres' ],
		'<' => \"$input\n",
		'>' => \$output);
	like($output, qr/level = "t"/, 'hands stay level in single-user mode');
}

done_testing();
