# Copyright (c) 2026, the bufscale contributors

# Guessing a key's place in a B-tree page never changes the result of the
# search, adds two comparisons at most, and usually leaves nothing to search.
# test_bufscale_guess() raises an error if it finds the first two untrue.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscalePrefetchTest;
use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('shared_buffers = 128MB');
my $seed = $ENV{BUFSCALE_SEED} // 1;
my $setseed = "SELECT FROM setseed(1.0 / $seed);";

note "set BUFSCALE_SEED to a positive integer other than $seed for other keys";

# Each type has a random value, and its extremes.
my %types = (
	int2 => [ 'random(-32768, 32767)', '-32768,32767,0' ],
	int4 => [ 'random(-50000, 50000)', '-2147483648,2147483647,0,-1' ],
	int8 => [
		'random(-9223372036854775807, 9223372036854775807) >> random(0, 62)',
		'-9223372036854775808,9223372036854775807,0,2147483648,-32769'
	],
	oid => [ 'random(0, 4294967295)', '0,2147483647,2147483648,4294967295' ],
	date => [ "date '2000-01-01' + random(-9000, 9000)", '-infinity,infinity' ],
	time => [ "time '0:00' + random() * interval '1 day'", '0:00,24:00' ],
	timestamp => [ 'to_timestamp(random() * 2e9)', '-infinity,infinity' ],
	timestamptz => [ 'to_timestamp(random() * 2e9)', '-infinity,infinity' ],
	uuid => [
		"lpad(left(md5(random()::text), 16 * random(1, 2)), 32, '0')",
		join(',', '0' x 32, 'f' x 32, '7' . 'f' x 31, '8' . '0' x 31)
	],
	text => [ 'md5(random()::text)', '"",z' ]);

# Return a query for so many values of a type, with its extremes and a null.
sub values_of
{
	my ($type, $count) = @_;
	my ($random, $extremes) = @{ $types{$type} };

	return "SELECT ($random)::$type AS v FROM generate_series(1, $count)
		UNION ALL SELECT unnest('{$extremes,NULL}'::$type\[])";
}

# Search an index for each of the keys that a query returns.
sub finds
{
	my ($index, $keys, $name, $pose) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my (undef, $searched, $error) = $node->psql('postgres', qq{$setseed
		SELECT count(test_bufscale_guess('$index', key, random(0, 1000000),
										 @{[ $pose // 'false' ]})) > 50
		FROM ($keys) key});

	return is($searched . $error, 't', $name);
}

foreach my $type (sort keys %types)
{
	# One index grows by insertions and splits, and the other is built.  Some
	# values repeat, which makes posting lists in the first.
	sql($node, qq{$setseed
		CREATE TABLE of_$type (v $type);
		CREATE INDEX grown_$type ON of_$type (v);
		INSERT INTO of_$type @{[ values_of($type, 3000) ]};
		INSERT INTO of_$type SELECT v FROM of_$type, generate_series(1, 40)
			WHERE v IS NULL OR (ctid::text::point)[1] = 1;
		CREATE INDEX built_$type ON of_$type (v DESC) WITH (deduplicate_items = off)});

	foreach my $index ("grown_$type", "built_$type")
	{
		finds($index,
			"(SELECT v FROM of_$type ORDER BY random() LIMIT 100) UNION ALL "
			  . values_of($type, 100),
			"$index: its own values, others and the extremes");
	}
}

foreach my $type ('int2', 'int4', 'int8')
{
	foreach my $other (grep { $_ ne $type } 'int2', 'int4', 'int8')
	{
		finds("grown_$type", values_of($other, 100), "$other keys among $type");
	}
}
finds('grown_date', values_of('timestamp', 100), 'timestamps among dates');

# Long runs in the first columns make pages that only a later one can tell
# apart, and pivots that are truncated.  A low fill factor gives three levels.
sql($node, qq{$setseed
	CREATE TABLE multi AS
		SELECT nullif(random(0, 4), 0) AS a, nullif(random(0, 60), 0)::int8 AS b,
			   nullif(random(0, 30), 0)::text AS c
		FROM generate_series(1, 12000);
	CREATE INDEX multi_plain ON multi (a, b, c) WITH (fillfactor = 10);
	CREATE INDEX multi_mixed ON multi (a NULLS FIRST, b DESC NULLS LAST) INCLUDE (c);
	CREATE INDEX multi_text ON multi (c, a)});
my $sample = 'FROM multi ORDER BY random() LIMIT 200';
finds('multi_plain', "SELECT $_ $sample", "three columns, searched by $_")
  foreach ('a', 'a, b', 'a, b, c');
finds('multi_mixed', "SELECT a, b::int2 $sample", 'columns in mixed orders');
finds('multi_text', "SELECT c, a $sample", 'a number after a text');

# An order of its own, which has nothing to do with the values
sql($node, q{
	CREATE FUNCTION shuffled(int, int) RETURNS int IMMUTABLE STRICT
		RETURN btint4cmp(hashint4($1), hashint4($2));
	CREATE FUNCTION before(int, int) RETURNS bool IMMUTABLE STRICT
		RETURN shuffled($1, $2) < 0;
	CREATE OPERATOR <<< (leftarg = int, rightarg = int, function = before);
	CREATE OPERATOR CLASS shuffled_ops FOR TYPE int USING btree
		AS OPERATOR 1 <<<, OPERATOR 3 =, FUNCTION 1 shuffled(int, int);
	CREATE INDEX shuffled_int4 ON of_int4 (v shuffled_ops)});
finds('shuffled_int4', values_of('int4', 60), 'an order of its own');
finds('shuffled_int4', values_of('int4', 60),
	'the comparator decides even if all ranks are wrong', 'true');

# Return the share of a table's keys whose leaf needs no binary search.
sub share_guessed
{
	my ($index, $keys, $settings) = @_;

	return sql($node, ($settings // '') . qq{
		SELECT avg((test_bufscale_guess('$index', key, 1, false) <= 1)::int)
		FROM ($keys LIMIT 200) key});
}

sql($node, q{
	CREATE TABLE dense AS SELECT id / 2000 AS a, id AS b, md5(id::text)::uuid AS u
		FROM generate_series(-30000, 30000) id ORDER BY u;
	CREATE INDEX dense_b ON dense (b);
	CREATE INDEX dense_ab ON dense (a, b DESC);
	CREATE INDEX dense_u ON dense (u)});
cmp_ok(share_guessed(@$_), '>', 0.7, "the guess is right for: $_->[1]")
  foreach (
	[ 'dense_b', 'SELECT b FROM dense' ],
	[ 'dense_b', 'SELECT b::int8 FROM dense' ],
	[ 'dense_ab', 'SELECT a, b FROM dense' ],
	[ 'dense_u', 'SELECT u FROM dense' ],
	map { [ "grown_$_", "SELECT v FROM of_$_" ] }
	grep { !/text|uuid/ } sort keys %types);
cmp_ok(
	share_guessed('dense_b', 'SELECT b FROM dense', 'SET bufscale.prefetch = off;'),
	'==', 0, 'nothing is guessed with the setting off');

# This index is large enough for its leaves to be fetched ahead.
sql($node, 'VACUUM (FREEZE, ANALYZE) dense');
changes_nothing(
	$node, 'dense', only('indexscan') . q{
	SELECT n, (SELECT u FROM dense WHERE b = n),
		(SELECT u FROM dense WHERE b > n ORDER BY b LIMIT 1),
		(SELECT u FROM dense WHERE b < n ORDER BY b DESC LIMIT 1)
	FROM generate_series(-31000, 31000, 61) n;
	SELECT pg_stat_get_xact_blocks_fetched('dense_b'::regclass)},
	'searches by queries');

done_testing();
