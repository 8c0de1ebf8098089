# Copyright (c) 2026, the bufscale contributors

# The main segment is mapped where it can get transparent huge pages.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('bufscale.huge_pages = off');
my $obstacle = 'SELECT test_bufscale_huge_obstacle()';
my $bytes = 'SELECT huge_page_bytes FROM bufscale_pool';

is(sql($node, "SELECT test_bufscale_is_distrusted('$_')"), 't', "Linux $_ is distrusted")
  foreach qw(6.12 6.12.0-55.el10.x86_64 6.12.9 6.12.77+deb13-amd64 6.13-rc1 6.14.0-27-generic 6.16.100);
is(sql($node, "SELECT test_bufscale_is_distrusted('$_')"), 'f', "Linux $_ is trusted")
  foreach qw(5.14.0 6.1.0-28-amd64 6.11.11 6.12.78 6.12.100+deb13-amd64 6.17.0 7.12.1 unknown);

if (sql($node, 'SHOW huge_pages_status') eq 'on')
{
	is( sql($node, $bytes),
		sql($node, 'SELECT sum(allocated_size) FROM pg_shmem_allocations'),
		'the whole segment counts as being on reserved pages');
	done_testing();
	exit;
}

is(sql($node, $bytes), 0, 'nothing is huge when they are turned off');

SKIP:
{
	skip 'this build cannot ask for them', 4
	  if sql($node, $obstacle) =~ /^this build/;

	is(sql($node, $obstacle), 'bufscale.huge_pages is off', 'by our setting');

	$node->append_conf('postgresql.conf',
		"bufscale.huge_pages = auto\nhuge_pages = off");
	$node->restart;
	is(sql($node, $obstacle), 'huge_pages is off', "or by stock's");

	# The kernel puts a mapping below the last, so each size gives another address.
	foreach my $buffers (1000, 1100)
	{
		$node->append_conf('postgresql.conf',
			"bufscale.huge_pages = on\nhuge_pages = try\nshared_buffers = $buffers");
		$node->restart;
		unlike(sql($node, $obstacle), qr/is off|aligned|corrupt/,
			"a segment for $buffers buffers is aligned, unless the system is in the way");
	}
}

done_testing();
