# Copyright (c) 2026, the bufscale contributors

# The view bufscale_advice, on loads whose miss ratios can be worked out.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleAdviceTest;
use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_advised_node('', allows_streaming => 1);
my @sizes = (0.125, 0.25, 0.375, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4);
my $known = 'SELECT count(miss_ratio) FROM bufscale_advice';
my $writer =
  "SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'";

# The ratios if a share of the requests goes evenly to so many pools of pages.
sub uniform
{
	my ($pools, $share) = @_;

	return { map { $_ => $_ < $pools ? $share * (1 - $_ / $pools) : 0 } @sizes };
}

$node->restart;
is_deeply(
	advice_after($node, reads(2, 'i')),
	{ map { $_ => '' } @sizes },
	'at first there are sizes and no ratios');

my $advice = advice_after($node, reads(16, 'i % (2.5 * ' . $POOL . ')'));
advice_is($advice, { 0.5 => 1, 1.5 => 1, 3 => 0, 4 => 0 }, 0.03, 'a loop');
is( sql($node,
		"SELECT size = pg_size_pretty(pg_size_bytes(current_setting('shared_buffers'))),
				reads_factor, requests BETWEEN 8 * $POOL AND 12 * $POOL
		 FROM bufscale_advice WHERE buffers = $POOL"),
	't|1|t',
	'the row of the present size');

$node->restart;
$advice = advice_after($node, reads(20, "CASE i % 4 WHEN 0 THEN i / 4 ELSE 0 END"));
advice_is($advice, { 1 => 0.25 }, 0.02, 'new pages');
is($advice->{4}, '', 'a size that has yet to fill has no ratio');

# So low a ratio might pass for none, but it is all that even small sizes miss.
$node->restart;
is( advice_after($node, reads(10, "CASE i % 60 WHEN 0 THEN i / 60 ELSE 0 END"))->{1},
	'', 'models that fill slowly have no ratios');

advice_is(advice_after($node, reads(70, "random() * 1.5 * $POOL")),
	uniform(1.5, 1), 0.03, 'after a change to a uniform load');

# One page gets three requests in four, as the root of an index might.  The
# table's OID decides which pages are sampled, and moves the ratios by up to 0.01.
my %root;
foreach my $sampled ('true', 'false')
{
	$root{$sampled} = sql($node,
		"SELECT min(b) FROM generate_series(9 * $POOL, 10 * $POOL - 1) b
		 WHERE test_bufscale_is_sampled(pg_relation_filenode('blank'), b) = $sampled");
	$node->restart;
	advice_is(
		advice_after(
			$node,
			reads(40,
				"CASE i % 4 WHEN 0 THEN random() * $POOL / 2 ELSE $root{$sampled} END")),
		uniform(0.5, 0.25),
		0.015,
		"with a root, sampled: $sampled");
}

advice_is(advice_after($node, reads(80, $root{false})),
	uniform(0, 0), 0.01, 'a load that asks for no sampled page');

# The queue is too short for all the samples of this load.
SKIP:
{
	skip 'cannot stop a process', scalar(@sizes) if $windows_os;

	my $pid = sql($node, $writer);

	kill 'STOP', $pid;
	$node->psql('postgres', reads(150, "random() * 0.75 * $POOL"));
	kill 'CONT', $pid;
	advice_is(advice_after($node, ''), uniform(0.75, 1), 0.03,
		'queries go on while the background writer stands still');
}

my $pid = sql($node, $writer);
system_or_bail('pg_ctl', 'kill', 'TERM', $pid);
$node->poll_query_until('postgres', "SELECT ($writer) <> $pid AND ($known) = 0")
  or die 'no new background writer';
advice_is(advice_after($node, reads(20, "random() * 0.5 * $POOL")),
	uniform(0.5, 1), 0.03, 'a new background writer takes over');

reload_with($node, 'bufscale.advice', 'off');
ok($node->poll_query_until('postgres', $known, '0'), 'off discards the ratios');
is(advice_after($node, reads(20, 'i % 100'))->{1}, '', 'and none come');

$node->append_conf('postgresql.conf', 'bufscale.advice = on');
$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
advice_is(advice_after($standby, reads(20, "random() * 0.5 * $POOL")),
	uniform(0.5, 1), 0.03, 'on a standby');

done_testing();
