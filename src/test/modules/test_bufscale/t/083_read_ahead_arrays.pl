# Copyright (c) 2026, the bufscale contributors

# A B-tree scan with "= ANY" hints the leaves and rows of its later keys.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleReadAheadTest;
use BufscaleTest;
use Test::More;

my $node = start_read_ahead_node();
my $numbers = 'SELECT %s FROM generate_series(0, 39999, 277) id';

# A scan that steps to the next leaf does without the pages above that.
my @few = (waste => 0.04);

# Each of these makes a key of another type from "id".
my %keys = (
	text => 'md5(id::text)',
	numeric => 'id / 7.0',
	uuid => 'md5(id::text)::uuid',
	range => 'int4range(id, id + 1)',
	interval => 'make_interval(secs => id)');

sub any_of
{
	my ($key) = @_;

	return "= ANY (ARRAY(" . sprintf($numbers, $key) . '))';
}

foreach my $order ('id', 'id DESC')
{
	hints_most($node, "SELECT pad FROM t WHERE id @{[ any_of('id') ]} ORDER BY $order",
		"ORDER BY $order", @few, share => 0.95);
}
hints_most($node, "SELECT pad FROM t WHERE id @{[ any_of('id::bigint') ]}",
	'keys of a wider type');
hints_most($node, "SELECT pad FROM t WHERE id @{[ any_of('nullif(id, 554)') ]} ORDER BY id LIMIT 50",
	'a limit on a unique index');
hints_most($node, "SELECT pad FROM t WHERE k @{[ any_of('id') ]} ORDER BY k LIMIT 100",
	'a limit on another', share => 0.5, waste => 0.34);
hints_most(
	$node, "SELECT pad FROM t WHERE id @{[ any_of('id') ]}", 'a bitmap scan',
	only => 't_id',
	set => 'SET enable_bitmapscan = on; SET enable_indexscan = off');
is((trace($node, "SELECT id FROM t WHERE id @{[ any_of('id') ]}", only => 't'))[0],
	0, 'an index-only scan hints no rows');
is((trace($node, "SELECT pad FROM t WHERE id @{[ any_of('id') ]} LIMIT 1"))[2],
	0, 'LIMIT 1 wastes nothing');

foreach my $type (sort keys %keys)
{
	my $list = sql($node, 'SELECT string_agg(quote_literal(x), \',\') FROM ('
		  . sprintf($numbers, $keys{$type}) . ') s(x)');

	sql($node, "CREATE INDEX other ON t (($keys{$type}) DESC) WITH (fillfactor = 20)");
	hints_most($node, "SELECT pad FROM t WHERE $keys{$type} IN ($list)", $type, @few);
	sql($node, 'DROP INDEX other');
}

# This comparator might count its calls.
sql($node, q{
	CREATE FUNCTION compare(int, int) RETURNS int IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN RETURN btint4cmp($1, $2); END';
	CREATE OPERATOR CLASS slow_ops FOR TYPE int USING btree AS OPERATOR 1 <,
		OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 compare(int, int);
	CREATE TYPE slow_range AS RANGE (subtype = int, subtype_opclass = slow_ops);
	CREATE TABLE r AS SELECT id, slow_range(id, id + 1) FROM t WHERE id < 3000;
	CREATE INDEX ON r (id slow_ops) WITH (fillfactor = 10);
	CREATE INDEX ON r (slow_range) WITH (fillfactor = 10)});
hints_none($node, "SELECT id FROM r WHERE id @{[ any_of('id') ]}",
	'a comparator in PL/pgSQL', only => 'r_\w+');
hints_none($node, "SELECT id FROM r WHERE slow_range @{[ any_of('slow_range(id, id + 1)') ]}",
	'the same within a range', only => 'r_\w+');

sql($node, 'CREATE INDEX other ON t ((k / 400), (k % 400 / 4), (k % 4)) WITH (fillfactor = 10)');
my $first = 'SELECT pad FROM t WHERE k / 400 IN (3, 9, 27, 50, 51, 81, 90, 95)';
hints_most($node, "$first AND k % 400 / 4 IN (1, 30, 60, 90)", 'two arrays', @few);
hints_most($node, "$first AND k % 400 / 4 BETWEEN 20 AND 22", 'an array and a range', @few);
is((trace($node, "$first AND k % 400 / 4 < 50 AND k % 4 = 1", only => 't'))[2],
	0, 'rows that a later column rejects are not hinted');

done_testing();
