# Copyright (c) 2026, the bufscale contributors

# Tags in regular patterns hash as evenly as random ones, so that the cost of
# a lookup does not depend on the pattern.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;
$node->safe_psql('postgres', 'CREATE EXTENSION test_tag_hash');

# 32768 tags: tablespace, database, relation, fork and block, from a counter i
my %patterns = (
	'consecutive blocks' => '1663, 5, 16384, 0, i',
	'one block of many relations' => '1663, 5, 16384 + i, 0, 0',
	'one block of many databases' => '1663, 16384 + i, 1259, 0, 0',
	'one block of many tablespaces' => '16384 + i, 5, 1259, 0, 0',
	'block and relation in step' => '1663, 5, 16384 + i, 0, i',
	'database and relation in step' => '1663, 16384 + i, 16384 + i, 0, 0',
	'a grid of all fields' =>
	  '1663 + i % 2, 5 + i / 2 % 16, 16384 + i / 32 % 16, i / 512 % 4, i / 2048');

foreach my $shift (1, 7, 12, 16)
{
	$patterns{"blocks 2^$shift apart"} = "1663, 5, 16384, 0, i << $shift";
	$patterns{"relations 2^$shift apart"} = "1663, 5, i << $shift, 0, 0";
	$patterns{"databases 2^$shift apart"} = "1663, i << $shift, 1259, 0, 0";
}

# Put the tags in 4096 bins by the hash's low, middle and high bits, and count
# the pairs that share a bin, as a multiple of what chance would give.  For
# random tags that is 1, with a standard deviation of 0.003.
foreach my $name (sort keys %patterns)
{
	my $crowding = $node->safe_psql(
		'postgres', qq{
		SELECT max(pairs) / (32768 * 32767 / 4096.0)
		FROM (SELECT sum(n * (n - 1)) AS pairs
			  FROM (SELECT shift, count(*) AS n
					FROM generate_series(0, 32767) i,
						 test_tag_hash($patterns{$name}) hash,
						 unnest('{0, 10, 20}'::int[]) shift
					GROUP BY shift, (hash >> shift) % 4096) bins
			  GROUP BY shift) sums});

	cmp_ok($crowding, '<', 1.02, $name);
}

done_testing();
