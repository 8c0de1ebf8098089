# Copyright (c) 2026, the bufscale contributors

# Of the backends that miss one page, only the first takes a victim.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  unless $ENV{enable_injection_points} eq 'yes';

my $point = 'buffer-flush-before-write';

# Backends whose clients have gone may keep their slots for a while.
my $node = start_node("shared_buffers = 1000\nmax_connections = 200");
sparse_table($node, 'big', 3000);

# The next allocation is to take a dirty victim, the only listed buffer.
my $offer_victim =
  "test_bufscale_list_buffer(test_bufscale_make_dirty_victim('big', 0))";
my $allocations = 'SELECT sum(allocations) FROM bufscale_partitions';
my $stats = "SELECT string_agg(value::text, ' ' ORDER BY name COLLATE \"C\")
			 FROM bufscale_stats WHERE name LIKE 'evict%'";

# These sessions run every query once while it does not matter, so that later
# they read no page but the ones that we ask for.
my ($observer, $first, @others) =
  map { $node->background_psql('postgres', on_error_stop => 0) } 1 .. 5;

sub observe
{
	return $observer->query_safe($_[0]);
}

sub start_read
{
	return start_query($_[0], "SELECT test_bufscale_read('big', $_[1])");
}

sub read_block
{
	return $_[0]->query_safe("SELECT test_bufscale_read('big', $_[1])");
}

# Stop the first session while it writes its victim for a block.  Returns the
# number of allocations before that.
sub stall_first
{
	my ($block) = @_;

	$first->query_safe("SELECT $offer_victim");

	my $before = observe($allocations);

	start_read($first, $block);
	await_waiters($observer, 1, $point);
	return $before;
}

sub wake_first
{
	observe("SELECT injection_points_wakeup('$point')");
	$first->query_safe('');
	return;
}

read_block($_, 1) foreach $first, @others;
observe(
	"SELECT count(test_bufscale_read('big', b)) FROM generate_series(1, 1999) b;
	 $allocations; $stats; CHECKPOINT");
await_waiters($observer, 0, $point);
$first->query_safe(
	"SELECT injection_points_set_local(), $offer_victim,
			injection_points_attach('$point', 'wait')");
start_read($first, 2000);
await_waiters($observer, 1, $point);
wake_first();
observe('CHECKPOINT');

# Three more miss the page for which the first is evicting.
my ($waits, $avoided) = split / /, observe($stats);
my $before = stall_first(2001);
start_read($_, 2001) foreach @others;
await_waiters($observer, 3, 'BufferEvict');
is(observe($allocations) - $before, 1, 'waiters have taken no victim');
is(read_block($observer, 0), 'f', 'a hit does not wait');
is(read_block($observer, 2002), 't', 'nor does a miss of another page');
wake_first();
$_->query_safe('') foreach @others;
is(observe($allocations) - $before, 2, 'they find the page without a victim');
is(observe($stats), ($waits + 3) . ' ' . ($avoided + 3), 'which is counted');

# Another page under the same lock.  Among 8000 pages there are several.
sparse_table($node, 'other', 8000);
observe("SELECT count(test_bufscale_read('other', b)) FROM generate_series(0, 0) b; CHECKPOINT");
stall_first(2003);

# Each new session takes the lock for its first misses.
my $script = join '', map {
	"\\connect\nSELECT count(test_bufscale_read('other', b)) FROM generate_series($_, 7999, 160) b;\n"
} 0 .. 159;
is( $node->safe_psql('postgres', $script),
	join("\n", (50) x 160),
	'nobody sleeps on the lock for a different page');
wake_first();

# The observer has missed many pages since the last collision.
$before = stall_first(2007);
is(read_block($observer, 2007), 't', 'a long run of lone misses ends the locking');
wake_first();
is(observe($allocations) - $before, 2, 'so two collide');
stall_first(2008);
start_read($observer, 2008);
await_waiters($others[0], 1, 'BufferEvict');
$others[0]->query_safe("SELECT injection_points_wakeup('$point')");
$_->query_safe('') foreach $first, $observer;
is(observe($stats), ($waits + 4) . ' ' . ($avoided + 4), 'a collision makes others take the lock again');

# The same race without the lock shows what it saves.
reload_with($node, 'bufscale.evict_lock', 'off', $first, @others);
$before = stall_first(2004);
is(read_block($others[0], 2004), 't', 'without the lock nobody waits');
wake_first();
is(observe($allocations) - $before, 2, 'and each takes a victim');
reload_with($node, 'bufscale.evict_lock', 'on', $first, @others);
is_consistent($node, 'after the races');

# The holder fails while others wait.  A victim whose file cannot be opened
# gives a real write error after the injection point.
sparse_table($node, 'broken', 1);
my $file =
  $node->data_dir . '/' . observe("SELECT pg_relation_filepath('broken')");
read_block($_, 1) foreach $first, @others;
observe(
	"SELECT count(test_bufscale_read('big', b)) FROM generate_series(1, 1999) b;
	 CHECKPOINT");
my $victim = observe("SELECT test_bufscale_make_dirty_victim('broken', 0)");
observe("SELECT test_bufscale_list_buffer($victim)");
rename $file, "$file.away" or die "could not rename $file: $!";

start_read($first, 2005);
await_waiters($observer, 1, $point);

# Nobody else is to choose this victim after the failure.
observe("SELECT count(test_bufscale_read('broken', 0)) FROM generate_series(1, 5)");
start_read($_, 2005) foreach @others;
await_waiters($observer, 3, 'BufferEvict');
observe("SELECT injection_points_wakeup('$point')");
$first->query('');
like($first->{stderr}, qr/could not open file/, 'writing the victim fails');
$first->{stderr} = '';
rename "$file.away", $file or die "could not rename $file: $!";

is(scalar(grep { $_->query_safe('') eq 't' } @others),
	1, 'one of the waiters reads the page instead');
is( observe(
		"SELECT isdirty, pinning_backends FROM pg_buffercache
		 WHERE bufferid = $victim"),
	't|0',
	'the victim is still dirty, and not pinned');

# The same with the error caught, in a transaction that goes on.
$first->query_safe(
	qq{
	SELECT injection_points_detach('$point');
	BEGIN;
	DO \$\$
	BEGIN
		PERFORM test_bufscale_fail_writes(1), $offer_victim,
				test_bufscale_read('big', 2006);
		RAISE 'the write did not fail';
	EXCEPTION WHEN io_error THEN
		PERFORM test_bufscale_fail_writes(0);
	END \$\$});
is(read_block($others[0], 2006), 't', 'a caught error releases the lock');
is(observe('SELECT sum(pinning_backends) FROM pg_buffercache'),
	0, 'and leaves no pin');
is_consistent($node, 'after the errors');

$_->quit foreach $observer, $first, @others;
done_testing();
