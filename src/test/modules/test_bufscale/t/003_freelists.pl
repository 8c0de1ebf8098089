# Copyright (c) 2026, the bufscale contributors

# No page is evicted while any partition has a free buffer.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node("shared_buffers = 1000\nbufscale.partitions = 7");
sparse_table($node, 'big', 3000);
$node->restart;

# One session does everything, and runs each query once beforehand, so that no
# catalog page is read at the wrong moment.
my $session = $node->background_psql('postgres');
my $next_block = 0;

sub read_new_pages
{
	my ($count) = @_;
	my $first = $next_block;

	$next_block += $count;
	return $session->query_safe(
		"SELECT count(*) FILTER (WHERE test_bufscale_read('big', b))
		 FROM generate_series($first, $next_block - 1) b");
}

# Returns the buffers on the lists, the empty ones, and the pages of "big".
sub census
{
	return split /\|/, $session->query_safe(
		"SELECT (SELECT sum(free_buffers) FROM bufscale_partitions),
				count(*) FILTER (WHERE relfilenode IS NULL),
				count(*) FILTER (WHERE relfilenode = pg_relation_filenode('big'))
		 FROM pg_buffercache");
}

sub fill_pool
{
	my ($name) = @_;
	my (undef, $empty, $before) = census();

	cmp_ok($empty, '>', 500, "$name: most partitions have free buffers");
	read_new_pages($empty);
	is_deeply(
		[ census() ],
		[ 0, 0, $before + $empty ],
		"$name: one backend fills every free buffer and evicts nothing");
	return;
}

read_new_pages(1);
census();
my ($listed, $empty) = census();
is($listed, $empty, 'at first every empty buffer is listed');
cmp_ok(
	sql($node,
		'SELECT max(free_buffers) - min(free_buffers) FROM bufscale_partitions'),
	'<=', 5, 'the lists are used up together');
census();
fill_pool('after startup');

sparse_table($node, 'doomed', 2000);
sql($node,
	"SELECT test_bufscale_read('doomed', b) FROM generate_series(0, 1999) b");
$session->query_safe('DROP TABLE doomed');
is_consistent($node, 'after DROP');
read_new_pages(1);
census();
fill_pool('after DROP');

# Lists are hints: list every buffer, twice, although all are in use.
$session->query_safe(
	'SELECT count(test_bufscale_list_buffer(b % 1000 + 1))
	 FROM generate_series(1, 2000) b');
is((census())[0], 1000, 'a buffer is listed only once');
is_consistent($node, 'with buffers in use on the lists');

my $cursor = $node->background_psql('postgres');
$cursor->query_safe(
	"CREATE TABLE t AS SELECT generate_series(1, 10) i;
	 BEGIN; DECLARE c CURSOR FOR SELECT i FROM t; FETCH c");
$session->query_safe(
	'SELECT count(test_bufscale_list_buffer(b)) FROM generate_series(1, 1000) b'
);
is(read_new_pages(1200), 1200, 'reads get past listed buffers that are in use');
is($cursor->query_safe('FETCH c'), 2, 'a pinned page was left alone');
is((census())[0], 0, 'the lists have been drained');
is_consistent($node, 'at the end');

$cursor->quit;
$session->quit;
done_testing();
