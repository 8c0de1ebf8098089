# Copyright (c) 2026, the bufscale contributors

# The memory of retired buffers can be committed and released, and that of the
# others is left alone.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use POSIX ();
use Test::More;

plan skip_all => 'memory is given back only on Linux' if $^O ne 'linux';

my ($ceiling, $size) = (4096, 601);
my $node = start_node(
	"shared_buffers = $ceiling
bufscale.pool_size = $size
bufscale.partitions = 3
huge_pages = off");
my $in_memory = 'SELECT test_bufscale_retired_in_memory()';

# This leaves dirty pages next to every edge of the retired buffers.
sql($node, 'CREATE TABLE t (n int, pad text)');
sql($node,
	"INSERT INTO t SELECT i, repeat('x', 1000) FROM generate_series(1, 5000) i");

like(
	sql($node, 'SELECT test_bufscale_commit_blocks(1::bigint << 50)'),
	qr/^It needs \d+ MB more, and the system can spare \d+ MB/,
	'more than the machine has is refused');
cmp_ok(sql($node, $in_memory), '<', $ceiling / 20, 'and nothing is taken');

is(sql($node, 'SELECT test_bufscale_commit_blocks(1)'), '', 'a little is granted');
SKIP:
{
	my ($major, $minor) = (POSIX::uname())[2] =~ /^(\d+)\.(\d+)/;

	skip 'committing memory takes Linux 5.14', 1 if $major * 100 + $minor < 514;
	is(sql($node, $in_memory), $ceiling - $size, 'and is then in memory');
}

sql($node, 'SELECT test_bufscale_release_blocks()');
cmp_ok(sql($node, $in_memory), '<', $ceiling / 20,
	'released memory is gone, and a peek does not bring it back');
is(sql($node, 'SELECT count(*), sum(n) FROM t'),
	'5000|12502500', 'the pages in use are unharmed');
is_consistent($node, 'after a release');

# A core dump would commit whatever it holds.
$node->append_conf('postgresql.conf',
	"shared_buffers = 1GB\nbufscale.pool_size = 32MB");
$node->restart;
my $postmaster = sql($node, "SELECT split_part(pg_read_file('postmaster.pid'), E'\\n', 1)");
cmp_ok(undumped_megabytes($node, $postmaster), '>', 1020, 'the postmaster dumps no block');
cmp_ok(abs(undumped_megabytes($node, 'self') - 992), '<=', 1,
	'a backend dumps the active blocks, and no others');

$node->append_conf('postgresql.conf', "bufscale.partitions = 128\nhuge_pages = try");
$node->restart;
SKIP:
{
	skip 'huge pages are reserved', 1 if sql($node, 'SHOW huge_pages_status') eq 'on';
	cmp_ok(undumped_megabytes($node, 'self'), '>', 985,
		'also with many partitions on transparent huge pages');
}

$node->append_conf('postgresql.conf', "bufscale.pool_size = 0\nhuge_pages = off");
$node->restart;
is(undumped_megabytes($node, 'self'), 0, 'by default it dumps all');

done_testing();
