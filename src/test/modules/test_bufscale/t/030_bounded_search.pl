# Copyright (c) 2026, the bufscale contributors

# The buffers that one miss inspects do not grow with the pool.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('');
$node->append_conf('postgresql.conf', 'bufscale.replacement = clock');
$node->restart;
sparse_table($node, 'big', 70000);

sub reads
{
	my ($first, $last, $rounds) = @_;

	return "SELECT count(*) FILTER (WHERE test_bufscale_read('big', b))
			FROM (SELECT generate_series($first, $last) b
				  FROM generate_series(1, $rounds)) s";
}

# Misses in a pool in which every page has the highest usage count.  Stock's
# first would inspect each buffer five times.
foreach my $buffers (4000, 32000)
{
	restart_with($node, $buffers, 4);

	my $session = $node->background_psql('postgres');
	my $free = 'SELECT sum(free_buffers) FROM bufscale_partitions';

	$session->query_safe(reads(0, 0, 1) . "; $free");
	$session->query_safe(reads(1, $session->query_safe($free), 5));
	is($session->query_safe($free), 0, "$buffers buffers are full");
	is($session->query_safe(reads(60000, 60009, 1)), 10, 'ten reads miss');
	$session->quit;

	cmp_ok(stat_value($node, 'searches_cut_short'),
		'>', 0, 'searches reach the limit');
	is(stat_value($node, 'longest_search'),
		2048 + 1, 'and none goes beyond it');
	is_consistent($node, "with $buffers hot buffers");
}

# The search settles for the least used buffer that it saw.  We spare every
# fiftieth page some of the uses that the others get.
restart_with($node, 32000, 1);
my $session = $node->background_psql('postgres');
my $lukewarm = "SELECT count(*) FROM pg_buffercache
	WHERE relfilenode = pg_relation_filenode('big')
		  AND relblocknumber < 60000 AND relblocknumber % 50 = 0";
my $free = 'SELECT sum(free_buffers) FROM bufscale_partitions';
my $heat = "SELECT count(test_bufscale_read('big', b))
	FROM generate_series(1, %d) b, generate_series(1, 3) WHERE b %% 50 <> 0";

$session->query_safe(
	join '; ', reads(1, 1, 1), $lukewarm, $free,
	sprintf($heat, 1));
my $last = $session->query_safe($free) + 1;
$session->query_safe(reads(1, $last, 2) . '; ' . sprintf($heat, $last));

# Catalog pages lie at the start of the pool; get past them.
$session->query_safe('SELECT test_bufscale_advance_hand(0, 1000)');
my $before = $session->query_safe($lukewarm);
my $misses = $session->query_safe(reads(60000, 60009, 1));
cmp_ok($before - $session->query_safe($lukewarm),
	'>=', $misses - 2, 'the least used pages go first');
$session->quit;

# A long run of pinned buffers under the hand is no reason for a long search.
restart_with($node, 8000, 1);
sql($node, "SELECT test_bufscale_read_past_pins('big', 4000, 20000)");
cmp_ok(stat_value($node, 'longest_search'),
	'<=', 2048 + 128 + 8, 'a sample leads out of a run of pins');
is(stat_value($node, 'pool_searches'), 0, 'with no pass over the pool');

done_testing();
