# Copyright (c) 2026, the bufscale contributors

# A change of size survives errors, shortages, crashes and other changes.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleResizeTest;
use BufscaleTest;
use PostgreSQL::Test::Cluster;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  if $ENV{enable_injection_points} ne 'yes';

my ($large, $small) = (4096, 700);
my $node = start_node(
	"shared_buffers = $large
bufscale.partitions = 2
bgwriter_delay = 10ms
restart_after_crash = on
huge_pages = off");
my $writer = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'background writer'";
my $sum = 0;

sub attach
{
	my ($point, $action) = @_;

	sql($node, "SELECT injection_points_attach('$point', '$action')");
	return;
}

sub detach
{
	my ($point) = @_;

	sql($node, "SELECT injection_points_detach('$point')");
	return;
}

# Fill most of the large pool with dirty pages.
sub dirty_pages
{
	sql($node, 'UPDATE t SET n = n + 1');
	$sum += 2500;
	return;
}

sub is_intact
{
	my ($when) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	is(sql($node, 'SELECT count(*), sum(n) FROM t'), "2500|$sum", "no loss $when");
	is_consistent($node, $when);
	return;
}

# Stop the writer in the middle of a change, until its point is detached.
sub stop_midway
{
	my ($size) = @_;

	sql($node, 'SELECT test_bufscale_hold_resize(2000, 3000)');
	ask_for($node, $size);
	await_pool($node, 'active_buffers BETWEEN 2000 AND 3000');
	return;
}

sql(
	$node, "CREATE TABLE t (n int, pad text) WITH (fillfactor = 10);
	INSERT INTO t SELECT 0, repeat('x', 500) FROM generate_series(1, 2500)");

# Each change is overtaken half way, by one in the other direction or the same.
stop_midway($small);
dirty_pages();
ask_for($node, 3900);
detach('buffer-resize-step');
await_pool($node, "(active_buffers, state) = (3900, 'steady')");
is_intact('when growing overtakes shrinking');

resize($node, $small);
stop_midway($large);
dirty_pages();
ask_for($node, 1000);
detach('buffer-resize-step');
await_pool($node, "(active_buffers, state) = (1000, 'steady')");
is_intact('when shrinking overtakes growing');

# Writes fail.  A new session might have to write, so we use an old one.
my $session = $node->background_psql('postgres');
my $detach = "SELECT injection_points_detach('buffer-flush-before-write')";
resize($node, $large);
dirty_pages();
my $offset = -s $node->logfile;
$session->query_safe(
	"SELECT injection_points_attach('buffer-flush-before-write', 'notice'); $detach;
	SELECT injection_points_attach('buffer-flush-before-write', 'error')");
ask_for($node, $small);
$node->wait_for_log(qr/error triggered for injection point/, $offset);
$session->query_safe($detach);
attach('buffer-resize-retry', 'notice');
await_pool($node, "(active_buffers, state) = ($small, 'steady')");
detach('buffer-resize-retry');
is_intact('after a failed write');

# Memory runs out half way, and comes back.
stop_midway($large);
attach('buffer-commit-no-memory', 'notice');
detach('buffer-resize-step');
await_pool($node, "state = 'short of memory'");
ok($node->log_contains(qr/not enough memory to grow the buffer pool from \d+ to $large/),
	'a shortage is logged');
dirty_pages();
sql($node, 'CREATE TABLE filler (pad text)');
sql($node, "INSERT INTO filler SELECT repeat('x', 1000) FROM generate_series(1, 7000)");
is( sql(
		$node, "SELECT active_buffers < $large, active_buffers = buffers_used
		FROM bufscale_pool, pg_buffercache_summary()"),
	't|t',
	'the pool uses what it has got');
detach('buffer-commit-no-memory');
attach('buffer-resize-retry', 'notice');
await_pool($node, "(active_buffers, state) = ($large, 'steady')");
detach('buffer-resize-retry');
is_intact('after a shortage');

# A process is held up in the middle of a peek.
if ($session->query_safe("SELECT test_bufscale_stall_peek($large)") eq 't')
{
	ask_for($node, $small);
	await_pool($node, "target_buffers = $small");
	sql($node, 'SELECT pg_sleep(0.6)');
	is(sql($node, 'SELECT active_buffers FROM bufscale_pool'),
		$large, 'no buffer is retired under a peek');
	$session->query_safe('SELECT test_bufscale_stall_peek(0)');
	resize($node, $small);
	resize($node, $large);
}

# A pass keeps pages from moving, and is held up for a while.  The hot set must
# not pay for that.
sparse_table($node, $_, 3000) foreach qw(cold hot);
$session->query_safe('SELECT pg_buffercache_evict_all()');
read_pages($node, 'hot', 0, 200, 4);
read_pages($node, 'cold', 0, 3000, 1);
attach('test-pass', 'wait');
start_query($session, 'SELECT test_bufscale_slow_pass()');
$node->wait_for_event('client backend', 'test-pass');
ask_for($node, $small);
await_pool($node, "target_buffers = $small");
sql($node, 'SELECT pg_sleep(0.6)');
is(sql($node, 'SELECT state, pinned_buffers FROM bufscale_pool'),
	'shrinking|0', 'shrinking waits for a pass');
detach('test-pass');
sql($node, "SELECT injection_points_wakeup('test-pass')");
$session->query_safe('');
await_pool($node, "(active_buffers, state) = ($small, 'steady')");
is(pages_in_pool($node, 'hot'), 200, 'and then keeps the hot set');
resize($node, $large);

# A pass goes on for longer than the writer will wait.
dirty_pages();
attach('test-pass', 'wait');
start_query($session, 'SELECT test_bufscale_slow_pass()');
$node->wait_for_event('client backend', 'test-pass');
attach('buffer-drain-no-patience', 'notice');
resize($node, $small);
detach($_) foreach qw(buffer-drain-no-patience test-pass);
sql($node, "SELECT injection_points_wakeup('test-pass')");
$session->query_safe('');
is_intact('after a shrink under an endless pass');

# A scan begins with a ring, and begins again in a pool that would give it none.
$session->query_safe(
	"CREATE TABLE middling WITH (fillfactor = 10) AS
	SELECT i, repeat('x', 500) FROM generate_series(1, 500) i;
	BEGIN; DECLARE c SCROLL CURSOR FOR SELECT i FROM middling; MOVE 10 c");
resize($node, $large);
sql($node, "SELECT pg_buffercache_evict_relation('middling')");
is($session->query_safe('MOVE ABSOLUTE 0 c; FETCH ABSOLUTE 500 c; COMMIT'),
	500, 'a rescan outlives the growth of the pool');

# A table is dropped after the writer has chosen to move one of its pages.
$session->query_safe(
	"SELECT pg_buffercache_evict_all();
	CREATE TABLE doomed (n int, pad text);
	INSERT INTO doomed SELECT 0, repeat('x', 1000) FROM generate_series(1, 25000)");
my $file = $session->query_safe("SELECT pg_relation_filenode('doomed')");
attach('buffer-drain-before-pin', 'wait');
ask_for($node, $small);
await_waiters($session, 1, 'buffer-drain-before-pin');
$session->query_safe('DROP TABLE doomed');
detach('buffer-drain-before-pin');
sql($node, "SELECT injection_points_wakeup('buffer-drain-before-pin')");
$session->quit;
await_pool($node, "(active_buffers, state) = ($small, 'steady')");
is(sql($node, "SELECT count(*) FROM pg_buffercache WHERE relfilenode = $file"),
	0, 'a dropped table leaves no buffer');
is_intact('after a DROP');

# Another background writer takes over.
resize($node, $large);
dirty_pages();
stop_midway($small);
my $pid = sql($node, $writer);
kill 'TERM', $pid;
detach('buffer-resize-step');
await_pool($node, "(active_buffers, state) = ($small, 'steady')");
isnt(sql($node, $writer), $pid, 'a new background writer has finished the change');
is_intact('with a new background writer');

# The server crashes.
resize($node, $large);
dirty_pages();
stop_midway($small);
$offset = -s $node->logfile;
kill 'KILL', sql($node, $writer);
$node->wait_for_log(qr/ready to accept connections/, $offset);
is(sql($node, 'SELECT target_buffers, active_buffers, state FROM bufscale_pool'),
	"$small|$small|steady", 'after a crash the pool has the new size');
is_intact('after a crash');

done_testing();
