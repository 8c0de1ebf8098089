# Copyright (c) 2026, the bufscale contributors

# The advice agrees with servers of other sizes where that depends on rings, and
# on relations that grow and are dropped.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleAdviceTest;
use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_advised_node(
	"bufscale.replacement = clock\neffective_io_concurrency = 0");

# A scan of this takes a ring in the pool, and none in one of twice the size.
sparse_table($node, 'report', int(0.45 * $POOL));

# Without a ring the scans flush the pages of the lookups, and with one they
# come in slowly.
my $lookups = reads(0.5, "random() * 0.2 * $POOL");
my $advice = advice_is_real($node, "SELECT count(*) FROM report; $lookups;" x 25,
	[ 0.25, 0.5, 2 ], 0.04, 'scans with and without a ring');
advice_is($advice, { 2 => 0 }, 0.005, 'without a ring the first scan loads the table');

# Each round fills a table of a row to a page, and frees its buffers again.
sql($node,
	'CREATE UNLOGGED TABLE scratch (pad text) WITH (fillfactor = 10)');
$lookups = reads(0.5, "random() * 0.7 * $POOL");
advice_is_real(
	$node,
	"INSERT INTO scratch SELECT repeat('x', 500) FROM generate_series(1, $POOL / 2);
	 TRUNCATE scratch; $lookups;" x 10,
	[ 0.5, 1.5 ], 0.02, 'a table that is filled and truncated');

done_testing();
