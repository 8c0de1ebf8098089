# Copyright (c) 2026, the bufscale contributors

# A list of pages warms another server of the cluster, and a bad one does no harm.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use BufscaleWarmTest;
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = start_warm_node('');
my @often = (7, 8, 9, 150, 399);
my @once = (0, 33, 200);

use_blocks($node, 'b', 5, @often);
use_blocks($node, 'a', 1, @once);
my $list = sql($node, 'SELECT bufscale_page_list()');

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
uncache($standby);

my $warmed = sql($standby, "SELECT bufscale_warm('$list')");
is(cached($standby, 'a') . ', ' . cached($standby, 'b'),
	"@once, @often", "a standby caches the primary's pages, and no others");
is(sql($standby, "SELECT count(*) FROM bufscale_relations WHERE relation::text IN ('a', 'b')"),
	0, 'its pool stays as it is');
is(sql($standby, 'SELECT warming_pages, warmed_pages FROM bufscale_pool'),
	"$warmed|$warmed", 'the view shows how far it came');
$standby->stop;

# This is version 1 of the format.
my ($sysid, $block_size, $database, $file_a, $file_b) = split /\|/, sql(
	$node, "SELECT system_identifier, current_setting('block_size'), d.oid,
		pg_relation_filenode('a'), pg_relation_filenode('b')
	FROM pg_control_system(), pg_database d WHERE datname = 'postgres'");
my $little_endian = pack('S', 1) eq "\1\0";

sql($node, qq{
	CREATE FUNCTION sealed(list bytea) RETURNS bytea RETURN
		overlay(list PLACING @{[ $little_endian ? 'reverse' : '' ]}(
			substr(int8send(crc32c(substr(list, 13))), 5)) FROM 9)});

sub made_list
{
	my (%parts) = (
		version => 1,
		sysid => $sysid,
		files => [ [ 1663, $database, $file_a, 0 ], [ 1663, $database, $file_b, 0 ] ],
		pages => [ [ 3, 0, 10 ], [ 1, 1, 20 ], [ 2, 0, 30 ] ],
		@_);
	my $image = pack('L4 q L2', 0x4C475042, $parts{version}, 0, $block_size, $parts{sysid},
		scalar @{ $parts{pages} }, scalar @{ $parts{files} });

	$image .= pack('Q', $_->[0] << 62 | $_->[1] << 32 | $_->[2]) for @{ $parts{pages} };
	$image .= pack('L3 l', @$_) for @{ $parts{files} };
	return "sealed('\\x" . unpack('H*', $image) . "')";
}

my $image = pack('H*', substr($list, 2));
my @pages = unpack('Q*', substr($image, 32, 8 * unpack('L', substr($image, 24))));
my @files = unpack('(x8 L x4)*', substr($image, 32 + 8 * @pages));
my %ranks = map { $files[ $_ >> 32 & 0x3FFFFFFF ] => $_ >> 62 } @pages;
cmp_ok($ranks{$file_b}, '<', $ranks{$file_a}, 'pages that are used often rank higher');

SKIP:
{
	skip 'injection points are not supported by this build', 2
	  unless $ENV{enable_injection_points} eq 'yes';

	# A step goes on if its page arrives at once, but ends with its eighth file.
	# So seven files that are gone come first.
	my $ranked = made_list(
		files => [ map { [ 1663, $database, $_, 0 ] } $file_a, $file_b, 999991 .. 999997 ],
		pages => [ [ 3, 0, 10 ], [ 1, 1, 20 ], [ 2, 0, 30 ], map { [ 0, $_, 0 ] } 2 .. 8 ]);

	uncache($node);
	$node->psql('postgres', "SELECT injection_points_set_local();
		SELECT injection_points_attach('warming-step', 'error');
		SELECT bufscale_warm($ranked)");
	is(cached($node, 'a') . ', ' . cached($node, 'b'), ', 20', 'the best page comes first');
	is(sql($node, 'SELECT warming_pages, warmed_pages FROM bufscale_pool'),
		'8|8', 'a warming that was cut short does not seem to go on');
}

is( sql($node, 'SELECT bufscale_warm(' . made_list(
		files => [ [ 1663, $database, 999999, 0 ], [ 1663, $database, $file_b, 0 ], [ 77, 78, 79, 3 ] ],
		pages => [ [ 0, 0, 1 ], [ 0, 1, 1 ], [ 0, 1, 5000 ], [ 0, 1, 0xFFFFFFFE ], [ 0, 2, 0 ] ]) . ')'),
	2, 'files that are gone are passed over, and so is the end of a file');

my $impossible = qr/pages that cannot exist/;
foreach my $case (
	[ "''", qr/not a list of pages/ ],
	[ 'substr(' . made_list() . ', 1, 70)', qr/incomplete or damaged/ ],
	[ 'set_byte(' . made_list() . ', 33, 9)', qr/incomplete or damaged/ ],
	[ made_list(version => 2), qr/another version/ ],
	[ made_list(sysid => 1), qr/another cluster/ ],
	[ made_list(pages => [ [ 0, 0, 0 ], [ 0, 2, 0 ] ]), $impossible ],
	[ made_list(pages => [ [ 0, 0, 0 ], [ 0, 1, 0xFFFFFFFF ] ]), $impossible ],
	map { [ made_list(files => [$_], pages => [ [ 0, 0, 0 ] ]), $impossible ] }
	([ 1663, 5, 1259, 4 ], [ 1663, 5, 1259, -1 ], [ 1664, 5, 1259, 0 ], [ 1663, 0, 1259, 0 ],
		[ 0, 5, 1259, 0 ], [ 1663, 5, 0, 0 ]))
{
	like(($node->psql('postgres', "SELECT bufscale_warm($case->[0])"))[2],
		$case->[1], "a bad list is refused: $case->[1]");
}

# Change, cut and extend a list at random.  Most get a right checksum again, or
# nothing behind that check would be reached.
my $seed = $ENV{PG_TEST_SEED} // 1;
my ($taken, $refused) = split /\|/, sql($node, qq{
	SET log_min_messages = panic;
	CREATE FUNCTION fuzz(OUT taken int, OUT refused int) LANGUAGE plpgsql AS \$\$
	DECLARE
		list bytea;
	BEGIN
		PERFORM setseed(1.0 / $seed);
		taken = 0; refused = 0;
		FOR i IN 1 .. 20000 LOOP
			list = @{[ made_list() ]};
			FOR j IN 1 .. random(1, 4) LOOP
				list = set_byte(list, random(0, length(list) - 1),
								(ARRAY[0, 1, 2, 127, 128, 255, random(0, 255)])[random(1, 7)]);
			END LOOP;
			IF random() < 0.1 THEN
				list = substr(list || list, 1, random(0, 2 * length(list)));
			END IF;
			BEGIN
				PERFORM bufscale_warm(CASE WHEN length(list) > 12 AND random() < 0.95
										   THEN sealed(list) ELSE list END);
				taken = taken + 1;
			EXCEPTION WHEN invalid_parameter_value THEN
				refused = refused + 1;
			END;
		END LOOP;
	END \$\$;
	SELECT * FROM fuzz()});
ok($taken > 1000 && $refused > 1000, "of random lists, $taken are taken and $refused refused");

foreach my $call ('bufscale_page_list()', "bufscale_warm('')")
{
	like(($node->psql('postgres', "SET ROLE pg_monitor; SELECT $call"))[2],
		qr/permission denied/, "$call is not for pg_monitor");
}
is( sql($node, 'GRANT EXECUTE ON FUNCTION bufscale_page_list, bufscale_warm TO pg_monitor;
		SET ROLE pg_monitor; SELECT bufscale_warm(bufscale_page_list()) > 0'),
	't', 'unless that is granted');

done_testing();
