# Copyright (c) 2026, the bufscale contributors

# The pool follows a memory limit, and what others use of it.  Both are faked here.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleResizeTest;
use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  if $ENV{enable_injection_points} ne 'yes';

my $node = start_node(
	"shared_buffers = 70MB
huge_pages = off
wal_buffers = 256kB
bufscale.keep_limit = 50
bufscale.keep_relations = 'kept'");
my $MB = 1024 * 1024 / sql($node, 'SHOW block_size');    # in buffers
my $offset = -s $node->logfile;

sub fake
{
	my ($limit, $others) = @_;

	sql($node, "SELECT test_bufscale_fake_memory($limit << 20, $others << 20)");
	return;
}

# Wait until the guard has seen a limit, and has acted on it.
sub await_look
{
	my ($limit) = @_;

	await_pool($node, "memory_limit_bytes = $limit << 20");
	await_pool($node, "state IN ('steady', 'short of memory')
		AND active_buffers = target_buffers - withheld_buffers");
	return;
}

sub size_and_state
{
	return sql($node, "SELECT round(active_buffers::numeric / $MB), state FROM bufscale_pool");
}

# The guard's lines in the log since the last call
sub logged
{
	my $log = slurp_file($node->logfile, $offset);

	$offset += length $log;
	return join("\n", $log =~ /(?:LOG|WARNING): +((?:memory guard|bufscale: resiz).*)/g);
}

sql($node, "CREATE TABLE kept (n int, pad text) WITH (fillfactor = 10);
	INSERT INTO kept SELECT 1, repeat('x', 500) FROM generate_series(1, 2 * $MB)");
sparse_table($node, 'big', 80 * $MB);
read_pages($node, 'big', 0, 80 * $MB, 6);

fake(120, 37);
await_look(120);
is(size_and_state(), '70|steady', 'a pool that fits is left alone');
is(logged(), '', 'in silence');

# Two tenths of the limit are to be left.
fake(110, 50);
await_look(110);
await_pool($node, "active_buffers <= 38 * $MB AND state = 'short of memory'");
is(size_and_state(), '38|short of memory', 'it shrinks when others need the memory');
like(logged(), qr/^memory guard shrinks the buffer pool from 70 MB to 38 MB.* of 110 MB$/, 'and says so once');
is(sql($node, 'SELECT guard_shrinks FROM bufscale_metrics'), 1, 'that is counted');
is(sql($node, "SELECT target_buffers / $MB, withheld_buffers / $MB FROM bufscale_pool"),
	'70|32', 'the view keeps the target');

fake(110, 200);
await_pool($node, "active_buffers = 70 * $MB / 8 AND state = 'short of memory'");
pass('it stops at an eighth');
is(pages_in_pool($node, 'kept'), 2 * $MB, 'a kept table stays');
is(sql($node, 'SELECT sum(n) FROM kept'), 2 * $MB, 'and no dirty page is lost');
is_consistent($node, 'at the floor');
logged();

fake(110, 10);
await_pool($node, "active_buffers > 70 * $MB / 8 AND state = 'short of memory'");
like(logged(), qr/^memory guard lets the buffer pool grow from 8 MB to 17 MB$/, 'it comes back in steps');
cmp_ok(sql($node, 'SELECT test_bufscale_unused_in_memory()'), '<', $MB, 'which take no memory before it is used')
  if $^O eq 'linux';

resize($node, 10 * $MB);
is(sql($node, 'SELECT withheld_buffers FROM bufscale_pool'), 0, 'a smaller pool_size has the last word');

sql($node, "SELECT injection_points_detach('buffer-guard-limit')");
$node->poll_query_until('postgres',
	'SELECT memory_limit_bytes IS DISTINCT FROM 110 << 20 FROM bufscale_pool');
resize($node, 20 * $MB);
logged();

# A larger setting gets only what the limit has room for.
fake(110, 50);
await_look(110);
ask_for($node, 70 * $MB);
await_pool($node, "target_buffers = 70 * $MB AND state = 'short of memory'");
is(size_and_state(), '46|short of memory', 'a growth stops short of the limit');

resize($node, 40 * $MB);
fake(60, 5);
await_look(60);
ask_for($node, 70 * $MB);
await_pool($node, "target_buffers = 70 * $MB AND state = 'short of memory'");
is(size_and_state(), '40|short of memory', 'asking for too much takes nothing away');

resize($node, 10 * $MB);
ask_for($node, 70 * $MB);
await_pool($node, "target_buffers = 70 * $MB AND state = 'short of memory'");
like(logged(), qr/memory guard holds the buffer pool at 2\d MB, since 70 MB do not fit in the memory limit of 60 MB$/m,
	'a pool that can never fit takes less than half the limit');

$node->append_conf('postgresql.conf', 'bufscale.memory_guard = off');
$node->reload;
await_pool($node, "state = 'steady'");
is(size_and_state(), '70|steady', 'without the guard it has its size again');
is_consistent($node, 'at the end');

done_testing();
