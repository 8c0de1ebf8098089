# Copyright (c) 2026, the bufscale contributors

# The models' policy of hot and cold pages misses as the real one does.  The
# tolerance is well below what that saves against the clock on these loads.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleAdviceTest;
use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_advised_node('');

advice_is_real($node, reads(36, "(10 * $POOL) ^ random() - 1"),
	[ 0.5, 2 ], 0.01, 'a skewed load');

advice_is_real(
	$node,
	reads(40,
		"CASE WHEN random() < 0.5 THEN random() * 0.35 * $POOL
		 ELSE $POOL + i % (9 * $POOL) END"),
	[0.5], 0.015, 'popular pages among others');

done_testing();
