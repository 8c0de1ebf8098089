# Copyright (c) 2026, the bufscale contributors

# Partitions tile the pool, whatever its size.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('restart_after_crash = on');

# buffers, bufscale.partitions, partitions expected
foreach my $case (
	[ 16, 0, 1 ],
	[ 16, 1024, 16 ],
	[ 17, 4, 4 ],
	[ 1000, 0, 4 ],
	[ 1000, 7, 7 ],
	[ 2003, 0, 4 ],
	[ 2003, 1024, 1024 ])
{
	my ($buffers, $setting, $count) = @$case;

	restart_with($node, $buffers, $setting);
	is( sql(
			$node, q{
			SELECT count(*), count(DISTINCT bufferid), count(DISTINCT partition),
				   max(last_buffer),
				   max(last_buffer - first_buffer) - min(last_buffer - first_buffer) <= 1
			FROM bufscale_partitions
			JOIN pg_buffercache ON bufferid BETWEEN first_buffer AND last_buffer}),
		"$buffers|$buffers|$count|$buffers|t",
		"$buffers buffers are each in one of $count even partitions");
	is_consistent($node, "with $buffers buffers in $count partitions");
}

# test_bufscale_layout() fails unless the result is a tiling.
is( sql(
		$node, q{
		SELECT count(*)
		FROM (SELECT generate_series(16, 140) UNION ALL
			  VALUES (511), (512), (8191), (65537), (1073741823)) b (buffers),
			 generate_series(1, 64) nodes,
			 unnest('{0, 1, 3, 16, 1023, 1024}'::int[]) setting,
			 test_bufscale_layout(setting, buffers, nodes) n
		WHERE n NOT BETWEEN 1 AND 1024
		   OR (buffers >= nodes AND n % nodes <> 0)
		   OR (setting = 0 AND buffers >= 8191 AND n < 4)}),
	0,
	'every node gets the same number of partitions');

# The postmaster creates the hash tables anew after a crash.
restart_with($node, 1000, 0);
my $lists = sql($node, 'SELECT count(*) FROM bufscale_freelists');
my $offset = -s $node->logfile;
system_or_bail('pg_ctl', 'kill', 'KILL', writer_pid($node));
$node->wait_for_log(qr/ready to accept connections/, $offset);
is(sql($node, 'SELECT count(*) FROM bufscale_freelists'),
	$lists, 'no table is listed twice after a crash');
is_consistent($node, 'after a crash');

$node->append_conf('postgresql.conf', 'bufscale.partitons = 2');
$offset = -s $node->logfile;
$node->restart;
ok( $node->log_contains(
		qr/WARNING: .*invalid configuration parameter name "bufscale.partitons"/,
		$offset),
	'a misspelt setting is reported, and the server starts');

done_testing();
