# Copyright (c) 2026, the bufscale contributors

# The background writer queues victims ahead of demand.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node(
	"shared_buffers = 6400\nbufscale.partitions = 4\nbufscale.bgwriter_feed = clean");
sparse_table($node, 'big', 130000);

# At first the real background writer is off, and this session stands in.
my $session;
my $next = 0;

sub ask
{
	return $session->query_safe($_[0]);
}

sub counter
{
	return ask("SELECT value FROM bufscale_stats WHERE name = '$_[0]'");
}

sub pool
{
	return ask("SELECT count(*) FROM pg_buffercache WHERE $_[0]");
}

# Apply a function of this module to so many pages that were never read.
sub fresh
{
	my ($function, $count) = @_;
	my $first = $next + 1;

	$next += $count;
	return ask("SELECT count(test_bufscale_$function('big', b))
				FROM generate_series($first, $next) b");
}

sub evictions
{
	ask('SELECT pg_stat_force_next_flush()');
	return ask(
		'SELECT sum(evictions) FROM pg_stat_get_backend_io(pg_backend_pid())');
}

# Hit every cached page, the queued ones among them.
sub hit_all
{
	return ask("SELECT count(test_bufscale_read('big', relblocknumber::int))
				FROM pg_buffercache, generate_series(1, 2)
				WHERE relfilenode = pg_relation_filenode('big')");
}

# Our queries are to miss nothing but pages of "big".
sub warm_caches
{
	counter('fed_buffers');
	pool('isdirty AND relblocknumber > 0 AND relfilenode IS NULL');
	evictions();
	fresh('read', 1);
	hit_all();
	ask('SELECT test_bufscale_feed(0, 1), test_bufscale_have_free_buffer()');
	return;
}

foreach my $policy ('clock', 'hotcold')
{
	$node->append_conf('postgresql.conf',
		"bufscale.replacement = $policy\nbufscale.bgwriter_feed = clean");
	$node->restart;
	$session = $node->background_psql('postgres');
	warm_caches();

	ask('SELECT test_bufscale_feed(50, 1000)');
	is(counter('fed_buffers'), 0, "$policy: no feeding while buffers are free");

	fresh('make_dirty_victim', 20000);
	my $dirty = pool('isdirty');
	ask('SELECT test_bufscale_feed(50, 20)');
	is($dirty - pool('isdirty'), 20, 'feeding stops at the limit on writes');
	ask('SELECT test_bufscale_feed(50, 1000)');
	is(counter('fed_buffers'), 50, 'the supply follows the demand');
	ask('SELECT test_bufscale_feed(5000, 1000)');
	is(counter('fed_buffers'), 100, 'up to a 64th of the pool');
	is(pool('relfilenode IS NULL'), 0, 'clean victims keep their pages');
	is(ask('SELECT test_bufscale_have_free_buffer()'), 'f', 'and are not free');

	$dirty = pool('isdirty');
	my $ticks = counter('clock_ticks');
	fresh('read', 60);
	is(counter('fed_allocations'), 60, 'misses take them');
	is(counter('clock_ticks'), $ticks, 'without a search');
	is(pool('isdirty'), $dirty, 'or a write');

	hit_all();
	fresh('read', 1);
	is(counter('fed_in_vain'), 40, 'a hit saves a queued victim');

	reload_with($node, 'bufscale.bgwriter_feed', 'evict', $session);
	fresh('read', 30000);
	my $evictions = evictions();
	ask('SELECT test_bufscale_feed(5000, 1000)');
	is(pool('relfilenode IS NULL'), 50, 'evict empties a 128th of the pool');
	is(ask('SELECT test_bufscale_have_free_buffer()'), 'f', 'which is not free');
	is_consistent($node, 'with emptied buffers') if $policy eq 'clock';

	if ($policy eq 'hotcold')
	{
		reload_with($node, 'bufscale.bgwriter_feed', 'off', $session);
		fresh('read', 50);
		is(pool('relfilenode IS NULL'), 0, 'the supply is used up after "off"');
		is(evictions() - $evictions, 50, 'and the taker counts the evictions');
		ask('SELECT test_bufscale_feed(5000, 1000)');
		is(counter('fed_buffers'), 0, 'and no more is fed');
	}
	$session->quit;
}

# Who gets the writes of a cycle?  A second session runs the cycles.  The real
# writer must stand still, or it would take the count of allocations away.
SKIP:
{
	skip 'cannot stop a process', 4 if $windows_os;

	$node->append_conf('postgresql.conf', 'bufscale.bgwriter_feed = clean');
	$node->restart;
	$session = $node->background_psql('postgres');
	await_waiters($session, 1, 'BgwriterHibernate');
	warm_caches();

	my $pid = ask("SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'");
	my $writer = $node->background_psql('postgres');
	my $cycle = sub {
		fresh('make_dirty_victim', $_[0]);

		my $dirty = pool('isdirty');

		$writer->query_safe('SELECT test_bufscale_bgwriter_cycle(20)');
		return $dirty - pool('isdirty');
	};

	kill 'STOP', $pid;
	$cycle->($_) foreach 7000, 0;
	is($cycle->(7000), 0, 'at the limit, cleaning leaves the writes to feeding');
	is($cycle->(7000), 20, 'and takes them back if they were not used');
	is($cycle->(0), 20, 'an idle pool is cleaned');
	reload_with($node, 'bufscale.bgwriter_feed', 'off', $writer);
	is($cycle->(7000), 20, 'and so is a busy one that is not fed');
	kill 'CONT', $pid;
	$_->quit foreach $writer, $session;
}

# Now the real one.

sub eventually
{
	my ($query, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return ok($node->poll_query_until('postgres', $query), $name);
}

my $load = "SELECT count(test_bufscale_read('big', random(0, 129999)))
			FROM generate_series(1, 2000)";

$node->append_conf('postgresql.conf',
	"bufscale.bgwriter_feed = evict\nbgwriter_lru_maxpages = 1000\nbgwriter_delay = 10ms"
);
$node->restart;
eventually(
	"SELECT ($load) > 0 AND value > 0 FROM bufscale_stats WHERE name = 'fed_buffers'",
	'the background writer lays in a supply');

$node->pgbench('--no-vacuum --client=6 --transactions=10',
	0, [qr{processed: 60/60}], [qr{^$}], 'concurrent takers', { 'misses' => $load });
is_consistent($node, 'after concurrent takers');
eventually(
	"SELECT ($load) > 0 AND value > 10 FROM bufscale_stats WHERE name = 'feed_wakeups'",
	'takers wake it when the supply runs low');

# It hibernates only once it has cleaned as far ahead as it may.
$session = $node->background_psql('postgres');
reload_with($node, 'bgwriter_lru_multiplier', '10', $session);
reload_with($node, 'bgwriter_delay', '200ms', $session);
ask($load) foreach 1 .. 5;
await_answer(
	$session,
	"SELECT value > 0 AND EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'BgwriterHibernate')
	 FROM bufscale_stats WHERE name = 'fed_buffers'", 't');
pass('idle, it hibernates with a supply');
$session->quit;

# Partitions too small to feed
restart_with($node, 200, 4);
sql($node, $load);
is(stat_value($node, 'fed_allocations'), 0, 'a tiny pool is not fed');

done_testing();
