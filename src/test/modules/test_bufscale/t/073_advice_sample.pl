# Copyright (c) 2026, the bufscale contributors

# The sampled pages are spread more evenly than chance would have them.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use Test::More;

# In this pool one page in eight is sampled.
my $node = start_node('shared_buffers = 8192');

# Of 50 sets of 2000 pages, how far is the worst from having 250 in the sample?
# The file and the block are expressions in the set s and the page p.
sub worst_excess
{
	my ($file, $block) = @_;

	return sql($node,
		"SELECT max(abs(sampled - 250)) FROM (
		   SELECT count(*) FILTER (WHERE test_bufscale_is_sampled($file, $block)) AS sampled
		   FROM generate_series(0, 49) s, generate_series(0, 1999) p GROUP BY s) sets");
}

# By chance alone, the worst would be off by about 35.
cmp_ok(worst_excess('16384', 's * 1000003 + p'), '<=', 5, 'ranges of blocks');
cmp_ok(worst_excess('16384 + s', 'p'), '<=', 5, 'the starts of relations');
cmp_ok(worst_excess('16384 + s * 2000 + p', '0'), '<=', 5, 'relations of one page');
cmp_ok(worst_excess('16384', 'p * (s + 2)'), '<=', 15, 'every so many blocks');

done_testing();
