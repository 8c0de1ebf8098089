# Copyright (c) 2026, the bufscale contributors

# A server that starts with bufscale.pool_size acts like one with that much of
# shared_buffers, and leaves the memory of the other buffers alone.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my ($ceiling, $size) = (65536, 1001);
my $node = start_node(
	"shared_buffers = $size\nbufscale.partitions = 3\nhuge_pages = off");
sparse_table($node, 'big', 5 * $size);
sparse_table($node, 'medium', $size / 2);
my $limits = sql($node, 'SELECT test_bufscale_limits()');
my $read_big =
  "SELECT count(test_bufscale_read('big', i)) FROM generate_series(0, 5 * $size - 1) i";

# The size comes first in the file, before the ceiling is known.
$node->append_conf('postgresql.conf',
	"bufscale.pool_size = $size\nshared_buffers = $ceiling");
$node->restart;

is( sql(
		$node, 'SELECT ceiling_buffers, target_buffers, active_buffers FROM bufscale_pool'),
	"$ceiling|$size|$size",
	'the view has the sizes');
is(sql($node, 'SELECT test_bufscale_limits()'),
	$limits, 'pins and rings are limited by the size');

sql($node, 'SELECT count(*) FROM medium');
cmp_ok(
	sql(
		$node,
		"SELECT count(*) FROM pg_buffercache WHERE relfilenode = pg_relation_filenode('medium')"),
	'<', $size / 4,
	'a scan of half the size uses a ring');

sql($node, $read_big);
is(sql($node, 'SELECT buffers_used, buffers_pinned FROM pg_buffercache_summary()'),
	"$size|0", 'the pool fills up to the size');
my $offset = -s $node->logfile;
sql($node, 'CREATE TABLE dirty AS SELECT generate_series(1, 20000); CHECKPOINT');
my ($written, $percent) =
  slurp_file($node->logfile, $offset) =~ /wrote ([1-9]\d*) buffers \((.*?)%\)/;
is($percent, sprintf('%.1f', 100 * $written / $size), 'a checkpoint logs its share of the size');
is(sql($node, 'SELECT test_bufscale_have_free_buffer()'), 'f', 'and is then full');
is_consistent($node, 'when full');

my (undef, undef, $error) =
  $node->psql('postgres', "SELECT test_bufscale_read_past_pins('big', $size, 1)");
like($error, qr/no unpinned buffers/, 'no more than the size can be pinned');

# With one buffer to spare, some searches have to look at all that are active.
$node->append_conf('postgresql.conf', 'bufscale.pool_size = 4000');
$node->restart;
sql($node, "SELECT test_bufscale_read_past_pins('big', 3999, 100)");
cmp_ok(stat_value($node, 'pool_searches'), '>', 10, 'searches go over the whole pool');
cmp_ok(stat_value($node, 'longest_search'),
	'<', 2048 + 128 + 4100, 'but not over the retired buffers');
$node->append_conf('postgresql.conf', "bufscale.pool_size = $size");
$node->restart;
sql($node, $read_big);

# These touch every page in stock.
if (sql($node, 'SELECT pg_numa_available()') eq 't')
{
	sql($node, "SELECT count(*) FROM $_")
	  foreach qw(pg_buffercache_numa pg_shmem_allocations_numa bufscale_placement);
}

# Where a memory page is larger than a block, some at the edges are shared.
cmp_ok(sql($node, 'SELECT coalesce(test_bufscale_retired_in_memory(), 0)'),
	'<', $ceiling / 20, 'retired buffers have no memory');

$node->stop;
my $output = '';
IPC::Run::run([ 'postgres', '--single', '-D', $node->data_dir, 'postgres' ],
	'<', \"$read_big\nSELECT buffers_used FROM pg_buffercache_summary()\n",
	'&>', \$output);
like($output, qr/buffers_used = "$size"/, 'single-user mode has the same size');

# A size that is out of range at the start is brought into range.
$node->append_conf('postgresql.conf', 'restart_after_crash = on');
my $sizes = 'SELECT target_buffers, active_buffers FROM bufscale_pool';
my $too_large = qr/WARNING: .* cannot be more than "shared_buffers".*\n.*is used instead/;
my $too_small = qr/WARNING: .* is too small for this server.*\n.*is used instead/;

foreach my $case (
	[ 2000, 'shared_buffers = 1500', 1500, $too_large ],
	[ 200, 'max_connections = 100', 400, $too_small ],
	[ "'8kB'", 'max_connections = 10', 128, $too_small ])
{
	my ($asked, $other, $expected, $warning) = @$case;
	my $offset = -s $node->logfile;

	$node->append_conf('postgresql.conf', "bufscale.pool_size = $asked\n$other");
	ok($node->start(fail_ok => 1), "the server starts with $asked and $other") or next;
	ok($node->log_contains($warning, $offset), 'and warns');
	is(sql($node, $sizes), "$expected|$expected", 'it has the nearest size');

	$node->reload;
	is(sql($node, "SET debug_parallel_query = on; SELECT count(*) FROM medium; $sizes"),
		"0\n$expected|$expected", 'a reload and a parallel worker leave it at that');
	ok(!$node->log_contains(qr/contains errors/, $offset), 'the reload finds no error');

	$offset = -s $node->logfile;
	system_or_bail('pg_ctl', 'kill', 'KILL',
		sql($node, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"));
	$node->wait_for_log(qr/ready to accept connections/, $offset);
	ok($node->log_contains($warning, $offset), 'it warns again after a crash');
	is(sql($node, $sizes), "$expected|$expected", 'and has the same size');
	$node->stop;
}

done_testing();
