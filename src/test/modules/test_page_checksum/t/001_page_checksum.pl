# Copyright (c) 2026, the bufscale contributors

# The checksum that the buffer manager uses equals the portable one.

use strict;
use warnings FATAL => 'all';

use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = PostgreSQL::Test::Cluster->new('main');
$node->init;
$node->start;
$node->safe_psql('postgres', 'CREATE EXTENSION test_page_checksum');

is( $node->safe_psql(
		'postgres', q{
		SELECT count(*) FILTER (WHERE fast = plain), count(DISTINCT plain) > 4000
		FROM generate_series(1, 5000) seed, test_page_checksum(seed)}),
	'5000|t',
	'both agree on random pages');

done_testing();
