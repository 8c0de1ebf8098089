# Copyright (c) 2026, the bufscale contributors

# Which pages are marked as hot, and when they are let go.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  unless $ENV{enable_injection_points} eq 'yes';

my $node = start_node("shared_buffers = 16384\nbufscale.hot_pages = on");
my $no_cooling = "SELECT injection_points_attach('hot-page-no-cooling', 'notice')";

sparse_table($node, 't', 3000);
sql($node,
	'CREATE TABLE keys AS SELECT generate_series(1, 100000) id; CREATE INDEX ON keys (id);
	 CREATE VIEW marked AS
		SELECT relfilenode, relblocknumber FROM pg_buffercache
		WHERE pinning_backends > 0 AND test_bufscale_holds(bufferid) LIKE $$marked%$$');
sql($node, $no_cooling);

sub marked_blocks
{
	return sql($node,
		"SELECT string_agg(relblocknumber::text, ' ' ORDER BY relblocknumber) FROM marked
		 WHERE relfilenode = pg_relation_filenode('$_[0]')");
}

# The number of marks that a command makes, in a session whose caches are full
sub marks_by
{
	my ($block, $arguments) = @_;
	my $count = "SELECT value FROM bufscale_stats WHERE name = 'hot_page_marks'";
	my @rows = split /\n/, sql(
		$node, "SELECT test_bufscale_hammer('t', $block, 1, 0, true);
		$count; SELECT test_bufscale_stop_sampling(); $count;
		SELECT test_bufscale_hammer('t', $block, $arguments); $count");

	return $rows[-1] - $rows[-3];
}

# Reports are at least 33 hits apart, so this is too few for eight.
is(marks_by(1, '231, 0, true'), 0, 'a burst of hits makes no mark');
is(marks_by(2, '100000, 0, true'), 1, 'a page that is only read is marked once');
is(marks_by(3, '100000, 100, true'), 0, 'one that is often written, never');
cmp_ok(marks_by(4, '100000, 100, false'), '<=', 100000 / 500,
	'or seldom, if the writes leave its LSN alone');
cmp_ok(marks_by(5, '100000, 10000, true'), '==', 10,
	'one that is seldom written is marked after each write');

sql(
	$node, 'SET enable_hashjoin = off; SET enable_mergejoin = off;
	SELECT count(*) FROM generate_series(1, 20000) n JOIN keys ON id = n * 7919 % 100000');
is(marked_blocks('keys_id_idx') =~ /\b3\b/, 1, 'lookups mark the root of their index');

sql($node, "SELECT test_bufscale_hammer('t', n, 2000) FROM generate_series(10, 1009) n");
cmp_ok(stat_value($node, 'hot_pages_marked'), '<=', 16384 / 64, 'marks are few');
unlike(marked_blocks('t'), qr/^2\b/, 'a page gives way to those that are hit now');

# Letting go

my $none = "SELECT value = 0 FROM bufscale_stats WHERE name = 'hot_pages_marked'";

sql($node, "SELECT injection_points_detach('hot-page-no-cooling')");
$node->append_conf('postgresql.conf', 'bufscale.hot_pages = off');
$node->reload;
ok($node->poll_query_until('postgres', $none), 'switching off revokes all marks');
is(marks_by(2, '100000, 0, true'), 0, 'and none is made');
is( stat_value($node, 'hot_page_marks'),
	stat_value($node, 'hot_page_revocations'),
	'the counters agree');

$node->append_conf('postgresql.conf', "bufscale.hot_pages = on\nbgwriter_delay = 10ms");
$node->restart;
is(marks_by(2, '2000, 0, true'), 1, 'a page is marked again');
ok( $node->poll_query_until(
		'postgres',
		"SELECT count(*) = 0 FROM marked WHERE relfilenode = pg_relation_filenode('t')"),
	'and let go when nobody reads it');

# No allocation fails for a mark's sake, even while another process is revoking it.

restart_with($node, 256, 1);
sql($node, $no_cooling);

my ($observer, $revoker, $filler) = map { $node->background_psql('postgres') } 1 .. 3;
my $fill = "SELECT test_bufscale_read_past_pins('t', 256, 0)";
my $mark = "SELECT test_bufscale_sample('t', 2999, 200)";

sub attach
{
	return $_[0]->query_safe("SELECT injection_points_attach('$_[1]', 'wait')");
}

sub wake
{
	return $observer->query_safe(
		"SELECT injection_points_detach('$_[0]'), injection_points_wakeup('$_[0]')");
}

$_->query_safe('SELECT injection_points_set_local(), test_bufscale_stop_sampling()')
  foreach $observer, $revoker, $filler;

# The observer has to know its functions before the pool is full.
attach($revoker, 'warming-up');
start_query($revoker, "SELECT injection_points_run('warming-up')");
await_waiters($observer, 1, 'warming-up');
wake('warming-up');
$revoker->query_safe('');

my $buffer = $observer->query_safe($mark);

like($observer->query_safe("SELECT test_bufscale_holds($buffer)"),
	qr/marked/, 'a small pool has a marked page');
is($filler->query_safe($fill), '', 'yet one session can pin every buffer');

$buffer = $observer->query_safe($mark);
attach($revoker, 'hot-page-after-unmark');
attach($filler, 'hot-page-revoker-ahead');
start_query($revoker, "SELECT FROM pg_buffercache_evict($buffer)");
await_waiters($observer, 1, 'hot-page-after-unmark');

start_query($filler, $fill);
await_waiters($observer, 1, 'hot-page-revoker-ahead');
wake('hot-page-after-unmark');
$revoker->query_safe('');
wake('hot-page-revoker-ahead');
is($filler->query_safe(''), '', 'a search waits for a revocation to finish');
$_->quit foreach $observer, $revoker, $filler;

done_testing();
