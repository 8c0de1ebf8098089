# Copyright (c) 2026, the bufscale contributors

# The background writer cleans ahead of every hand, within one limit.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node("shared_buffers = 1000\nbufscale.partitions = 4");
$node->append_conf('postgresql.conf', 'bufscale.replacement = clock');
$node->restart;
sparse_table($node, 'big', 10000);

# The real background writer is off; this session stands in for it.
my $session = $node->background_psql('postgres');
my $cycle = 'SELECT test_bufscale_bgwriter_cycle';

# The dirty buffers that may be written, and how far each is ahead of its hand
sql(
	$node, q{
	CREATE VIEW dirty AS
	SELECT partition, bufferid,
		   (bufferid - first_buffer + 250 - round(laps * 250)::int % 250) % 250 AS ahead
	FROM pg_buffercache JOIN bufscale_partitions
		 ON bufferid BETWEEN first_buffer AND last_buffer
	WHERE isdirty AND usagecount = 0});

# Returns the ids of dirty buffers by partition, nearest to the hand first.
sub dirty_buffers
{
	my @buffers = ([], [], [], []);

	foreach my $row (split /\n/,
		$session->query_safe(
			'SELECT partition, bufferid FROM dirty ORDER BY ahead'))
	{
		my ($partition, $buffer) = split /\|/, $row;

		push @{ $buffers[$partition] }, $buffer;
	}
	return @buffers;
}

# Run a cycle, check that it wrote just what lay next to each hand, and return
# the number of pages written in each partition.
sub clean
{
	my ($maxpages) = @_;
	my @before = dirty_buffers();

	$session->query_safe("$cycle($maxpages)");

	my @after = dirty_buffers();
	my @written = map { @{ $before[$_] } - @{ $after[$_] } } 0 .. 3;

	splice @{ $before[$_] }, 0, $written[$_] foreach 0 .. 3;
	is_deeply(\@after, \@before, 'the buffers nearest the hands were written');
	return @written;
}

# Fill the catalog caches, then the pool, and leave the hands at odd places.
my $nearest = 'SELECT min(ahead), count(DISTINCT partition) FROM dirty';
my $dirty_behind_hand =
  "SELECT test_bufscale_make_dirty_victim('big', relblocknumber::int)
	 FROM pg_buffercache, bufscale_partitions
	 WHERE partition = 0 AND bufferid = 1 + (round(laps * 250)::int + 245) % 250";

dirty_buffers();
$session->query_safe("$dirty_behind_hand LIMIT 0");
$session->query_safe($nearest);
$session->query_safe(
	"$cycle(0);
	 SELECT count(test_bufscale_advance_hand(p, p * 7)) FROM generate_series(0, 3) p;
	 SELECT count(test_bufscale_make_dirty_victim('big', b))
	 FROM generate_series(0, 9999) b");
$session->query_safe("$cycle(0)");

is_deeply([ clean(40) ], [ 10, 10, 10, 10 ],
	'the limit is shared among the partitions');
is_deeply([ clean(20) ], [ 5, 5, 5, 5 ], 'the next cycle goes on from there');

$session->query_safe('SELECT test_bufscale_advance_hand(2, 30)');
my @written = clean(40);
is($written[0] + $written[1] + $written[2] + $written[3],
	40, 'the limit holds when a hand has overtaken the cleaning');
cmp_ok($written[2], '>', 30, 'and that hand is served first');

clean(1000);
is($session->query_safe($nearest), '|0', 'it gets a whole lap ahead');
is($session->query_safe("$cycle(1000)"), 't', 'and then it may hibernate');

# A buffer just behind a hand loses its usage count after the writer has passed.
$session->query_safe($dirty_behind_hand);
is($session->query_safe($nearest), '245|1', 'the end of a lap gets dirty');
$session->query_safe("SELECT test_bufscale_advance_hand(0, 1); $cycle(1000)");
is($session->query_safe($nearest), '|0', 'and is looked at again');
$session->quit;

# Now the real one.
$node->append_conf('postgresql.conf',
	"bgwriter_lru_maxpages = 100\nbgwriter_delay = 10ms");
$node->restart;
sql($node, "SELECT pg_stat_reset_shared('bgwriter')");
ok( $node->poll_query_until(
		'postgres', q{
		SELECT count(test_bufscale_make_dirty_victim('big', b)) > 0
			   AND (SELECT buffers_clean > 1000 FROM pg_stat_bgwriter)
		FROM generate_series(0, 4999) b}),
	'the background writer cleans under load');

# Crash, so that both counts start from zero.
$node->stop('immediate');
$node->start;
sql($node,
	"SELECT count(test_bufscale_read('big', b)) FROM generate_series(0, 1999) b"
);
my $counted = 'SELECT buffers_alloc = (SELECT sum(allocations) FROM bufscale_partitions)
			   FROM pg_stat_bgwriter';
ok($node->poll_query_until('postgres', $counted),
	'pg_stat_bgwriter counts every allocation once');

done_testing();
