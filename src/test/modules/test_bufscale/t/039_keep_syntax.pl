# Copyright (c) 2026, the bufscale contributors

# A bad value of bufscale.keep_relations is refused, with the reason.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use Test::More;

my $node = start_node('');

sub set_value
{
	my ($value) = @_;

	return (
		$node->psql(
			'postgres', "SET bufscale.keep_relations = \$v\$$value\$v\$"))[2];
}

like(
	set_value('a, b."C d", e.f.g'),
	qr/NOTICE: .* has no effect when set for a session/,
	'a good value is accepted');

foreach my $case (
	[ 'a,', 'missing at the end' ],
	[ 'a.', 'missing at the end' ],
	[ ',a', 'Expected a name at ",a"' ],
	[ 'a,,b', 'Expected a name at ",b"' ],
	[ 'a..b', 'Expected a name at ".b"' ],
	[ 'app.*', 'Expected a name at "*"' ],
	[ "'a'", 'Expected a name' ],
	[ '1a', 'Expected a name' ],
	[ 'a b', 'Expected a comma at "b"' ],
	[ 'a;b', 'Expected a comma at ";b"' ],
	[ '"a"b', 'Expected a comma at "b"' ],
	[ '"a', 'not terminated' ],
	[ '"a""', 'not terminated' ],
	[ '""', 'is empty' ],
	[ 'a.b.c.d', 'more than three' ],
	[ 'a,' x 8192 . 'a', 'longer than 16383 bytes' ])
{
	my ($value, $detail) = @$case;

	like(
		set_value($value),
		qr/ERROR:  invalid value for parameter.*DETAIL: .*\Q$detail/s,
		substr($value, 0, 10) . ' is refused');
}

done_testing();
