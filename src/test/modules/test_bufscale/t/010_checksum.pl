# Copyright (c) 2026, the bufscale contributors

# The checksum that the buffer manager uses equals the portable one.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('');

is( sql(
		$node, q{
		SELECT count(*) FILTER (WHERE fast = plain), count(DISTINCT plain) > 4000
		FROM generate_series(1, 5000) seed, test_bufscale_checksums(seed)}),
	'5000|t',
	'both agree on random pages');

done_testing();
