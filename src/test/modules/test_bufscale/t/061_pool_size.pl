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

foreach my $case (
	[ $ceiling + 1, qr/cannot be more than "shared_buffers"/ ],
	[ "'1kB'", qr/is too small for this server/ ],
	[ 127, qr/is too small for this server, which needs at least/ ])
{
	my $offset = -s $node->logfile;

	$node->append_conf('postgresql.conf', "bufscale.pool_size = $case->[0]");
	ok(!$node->start(fail_ok => 1), "the server does not start with $case->[0]");
	ok($node->log_contains($case->[1], $offset), 'and says why');
}

done_testing();
