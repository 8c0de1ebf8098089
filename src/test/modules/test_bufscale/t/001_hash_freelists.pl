# Copyright (c) 2026, the bufscale contributors

# A partitioned hash table refuses an insert only when no entry is free.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('');

# The table has 100 entries on 64 lists; a key's list is the key modulo 64.
sub change
{
	my ($how, $keys) = @_;

	return sql($node,
		"SELECT count(*) FILTER (WHERE test_bufscale_hash_$how(k))
		 FROM generate_series($keys) k");
}

sub entries
{
	return sql($node, 'SELECT test_bufscale_hash_count()');
}

is(change('insert', '0, 64 * 120, 64'), 100, 'one list can use every entry');
is(entries(), 100, 'borrowed entries are counted');
is(change('delete', '0, 64 * 120, 64'), 100, 'all are found again');
is(change('insert', '1, 120'), 100, 'and spread out to the other lists');
is(change('delete', '1, 120'), 100, 'all are found once more');
is(entries(), 0, 'the table is empty');

# Four clients own 25 entries each, so whoever inserts has just freed the only
# entry that it can count on.
$node->pgbench(
	'--no-vacuum --client=4 --transactions=5',
	0,
	[qr{processed: 20/20}],
	[qr{^$}],
	'entries migrate in a full table',
	{
		'churn' =>
		  'SELECT test_bufscale_hash_churn(:client_id * 65536, 25, 50000)'
	});
is(entries(), 0, 'the count is exact afterwards');
is(change('insert', '1, 120'), 100, 'no entry was lost or duplicated');

SKIP:
{
	skip 'injection points are not supported by this build', 3
	  unless $ENV{enable_injection_points} eq 'yes';

	# Free an entry after an inserter has looked at every list, first without
	# their locks and then with them.  The inserters stay until the end, since
	# each detaches its point's name once more as it exits.
	my $key = 0;
	my @inserters;
	foreach my $point (qw(hash-freelists-look-empty hash-freelists-after-pass))
	{
		my $inserter = $node->background_psql('postgres');

		$key++;
		$inserter->query_safe(
			"SELECT injection_points_set_local();
			 SELECT injection_points_attach('$point', 'wait')");
		$inserter->query_until(qr/started/,
			"\\echo started\nSELECT test_bufscale_hash_insert(900 + $key);\n");
		$node->wait_for_event('client backend', $point);
		change('delete', "$key, $key");
		sql($node,
			"SELECT injection_points_detach('$point'), injection_points_wakeup('$point')"
		);
		is($inserter->query_safe(''),
			't', "an entry that is freed at $point is found");
		push @inserters, $inserter;
	}

	my (undef, $inserted, $notices) = $node->psql(
		'postgres', q{
		SELECT FROM injection_points_set_local(),
			injection_points_attach('hash-freelists-after-pass', 'notice');
		SELECT test_bufscale_hash_insert(999)});
	is($inserted . (() = $notices =~ /NOTICE/g),
		'f2', 'a full table says so after two passes');
	$_->quit foreach @inserters;
}

change('delete', '1, 1000');
is( sql(
		$node, q{
		SELECT FROM test_bufscale_hash_can_grow(true);
		SELECT bool_and(test_bufscale_hash_insert(k * 64))
		  FROM generate_series(1, 100) k;
		SELECT test_bufscale_hash_growths();
		SELECT test_bufscale_hash_insert(0);
		SELECT test_bufscale_hash_growths();}),
	"t\n0\nt\n1",
	'the table takes more memory only when no list has an entry');

done_testing();
