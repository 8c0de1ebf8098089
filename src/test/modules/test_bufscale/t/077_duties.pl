# Copyright (c) 2026, the bufscale contributors

# The background writer's duties take turns, whichever of them is busy or fails.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleResizeTest;
use BufscaleTest;
use List::Util qw(max sum);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  if $ENV{enable_injection_points} ne 'yes';

my %events = (
	'keep-limit' => 'BgwriterKeeping',
	'keep-settings' => 'BgwriterKeeping',
	'cooling' => 'BgwriterCooling',
	'resize' => 'BgwriterResize',
	'advice' => 'BgwriterAdvice',
	'feeding' => 'BgwriterFeeding',
	'huge-pages' => 'BgwriterHugePages',
	'guard' => 'BgwriterMemoryGuard',
	'warm-start' => 'BgwriterWarmStart',
);
my $node = start_node(
	'shared_buffers = 4096
bgwriter_delay = 10ms
bgwriter_lru_maxpages = 100
log_min_messages = notice');
my $session = $node->background_psql('postgres');

sql($node, 'CREATE TABLE t (n int, pad text) WITH (fillfactor = 10)');

sub attach
{
	my ($action, @duties) = @_;

	$session->query_safe("SELECT injection_points_attach('duty-$_', '$action')") for @duties;
	return;
}

sub detach
{
	$session->query_safe("SELECT injection_points_detach('duty-$_')") for @_;
	return;
}

# Dirty more pages than the pool holds, until the writer has cleaned some.
sub cleans
{
	my $cleaned = 'SELECT buffers_clean FROM pg_stat_bgwriter';
	my $before = sql($node, $cleaned);
	my $deadline = time() + $PostgreSQL::Test::Utils::timeout_default;

	while (time() < $deadline)
	{
		sql($node, "INSERT INTO t SELECT 1, repeat('x', 500) FROM generate_series(1, 1000);
			SELECT pg_sleep(0.1)");
		return 1 if sql($node, $cleaned) > $before;
	}
	return 0;
}

for my $duty (sort keys %events)
{
	$session->query_safe("SELECT test_bufscale_hold_duty('duty-$duty')");
	$node->reload;
	await_waiters($session, 1, $events{$duty});
	pass("the duty $duty shows as $events{$duty}");
	detach($duty);
}

# These stand before, between and after the others in the table.
my @failing = qw(keep-limit cooling huge-pages);
my @others = grep { my $duty = $_; !grep { $_ eq $duty } @failing } sort keys %events;
my $offset = -s $node->logfile;

attach('error', @failing);
$node->reload;
$offset = $node->wait_for_log(qr/(?:ERROR: .*duty-keep-limit\n(?s:.*)){2}/, $offset);
attach('notice', @others);
for my $duty (@others)
{
	ok($node->wait_for_log(qr/notice triggered for injection point duty-$duty\n/, $offset),
		"$duty has its turn while others keep failing");
}
detach(@others);
ok(cleans(), 'and so has cleaning');
detach(@failing);

attach('notice', @failing);
$offset = -s $node->logfile;
ok($node->wait_for_log(qr/notice triggered for injection point duty-cooling\n/, $offset),
	'a duty that has failed is tried again');
detach(@failing);

# A change of size asks for one step after another, and others run between those.
# A cycle lasts 510 ms if the writer hibernates, which is time for about 100 slow
# steps, and for fewer on a busy machine.
attach('notice', 'cooling');
$session->query_safe("SELECT injection_points_attach('buffer-resize-step', 'notice')");
$session->query_safe("SELECT test_bufscale_slow_duty('duty-resize')");
$offset = -s $node->logfile;
resize($node, 2048);
detach('cooling', 'resize');
my @steps = map { scalar(() = /NOTICE: .*buffer-resize-step/g) }
  split(/NOTICE: .*duty-cooling/, slurp_file($node->logfile, $offset));
cmp_ok(sum(@steps), '>=', 2048 / 16, 'the change takes a step for every 16 buffers');
cmp_ok(max(@steps), '<', 120, 'a busy duty leaves time for the others');

# Only the duties may keep it awake.  As in stock, cleaning need never finish its
# lap of a pool this small, once no more allocations are expected.
reload_with($node, 'bgwriter_lru_maxpages', '0');
await_waiters($session, 1, 'BgwriterHibernate');
pass('an idle writer hibernates');
$session->quit;

done_testing();
