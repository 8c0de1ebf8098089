# Copyright (c) 2026, the bufscale contributors

# A nested loop hints the inner pages of its later outer rows, but only where
# nobody can tell.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleReadAheadTest;
use BufscaleTest;
use Test::More;

my $node = start_read_ahead_node('join_collapse_limit = 1');

sql($node, q{
	CREATE TABLE o AS SELECT n, n * 7919 % 40000 AS ref FROM generate_series(1, 200) n;
	CREATE TABLE p (LIKE t) PARTITION BY HASH (id);
	CREATE TABLE p0 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 0);
	CREATE TABLE p1 PARTITION OF p FOR VALUES WITH (MODULUS 2, REMAINDER 1);
	INSERT INTO p TABLE t;
	CREATE INDEX ON p (id) WITH (fillfactor = 10);
	CREATE INDEX ON p (k) WITH (fillfactor = 10);
	CREATE DOMAIN small AS int CHECK (VALUE < 1000);
	CREATE SEQUENCE counter;
	CREATE FUNCTION noisy(n int) RETURNS int LANGUAGE plpgsql
		AS 'BEGIN RAISE NOTICE ''called with %'', n; RETURN n; END';
	VACUUM (FREEZE, ANALYZE) o, p});

my $join = 'FROM o JOIN t ON t.id = o.ref';
my %joins = (
	'an inner join' => "SELECT pad $join",
	'a left join' => 'SELECT pad FROM o LEFT JOIN t ON t.id = o.ref + 5000',
	'an aggregate' => "SELECT max(pad) $join",
	'a sort below a limit' => "SELECT pad $join ORDER BY t.k + 0 LIMIT 1",
	'a limit' => "SELECT pad $join LIMIT 50",
	'a filter that can fail' => "SELECT pad $join WHERE 1000 / n > 1.5",
	'a filter on the date' =>
	  "SELECT pad $join WHERE now() - n * interval '1 day' < current_date + 1",
	'a volatile function above' => "SELECT pad, random() $join",
	'an anti-join' =>
	  'SELECT n FROM o WHERE NOT EXISTS (SELECT FROM t WHERE id = ref AND k > n)',
	'two joins' => 'SELECT u.pad FROM o LEFT JOIN t ON t.id = ref LEFT JOIN t u ON u.id = t.k',
	'a function' => 'SELECT pad FROM generate_series(1, 200) g LEFT JOIN t ON id = g * 197',
	'a volatile function that has run' => 'SELECT pad FROM
		unnest(ARRAY(SELECT random(0, 39999) FROM o)) g LEFT JOIN t ON id = g',
	'several rows for a key' => 'SELECT pad FROM o LEFT JOIN t ON k BETWEEN ref AND ref + 4',
	'the last row before a key' => 'SELECT pad FROM o,
		LATERAL (SELECT pad FROM t WHERE id <= ref ORDER BY id DESC LIMIT 1) s',
	'pruned partitions' => 'SELECT pad FROM o LEFT JOIN p ON p.id = ref',
	'all partitions' => 'SELECT pad FROM o LEFT JOIN p ON p.k = ref');

hints_most($node, $joins{$_}, $_, share => 0.8) foreach sort keys %joins;
hints_most($node, "DECLARE c CURSOR FOR SELECT pad $join; FETCH 70 c", 'a cursor');
hints_most($node, "SELECT pad $join", 'an inner bitmap scan',
	set => 'SET enable_bitmapscan = on; SET enable_indexscan = off');

my %refused = (
	'LIMIT 1' => "SELECT pad $join LIMIT 1",
	'a limit that one outer row may meet' =>
	  'SELECT pad FROM o LEFT JOIN t ON t.k = o.ref LIMIT 50',
	'a volatile key' => 'SELECT pad FROM (SELECT noisy(ref) r FROM o OFFSET 0) s LEFT JOIN t ON id = r',
	'a volatile filter' => "SELECT pad $join WHERE noisy(n) > 0",
	'a setting that the query may change' =>
	  "SELECT pad $join WHERE n > current_setting('bufscale.keep_limit')::int",
	'a date whose time zone the query changes' => "SELECT pad, set_config('timezone', 'UTC', true)
		$join WHERE now() - n * interval '1 day' < current_date + 1",
	'text whose form the query changes' => "SELECT pad, set_config('bytea_output', 'hex', true)
		$join WHERE int4send(n)::text <> ''",
	'a date, and a domain whose check might change the time zone' =>
	  "SELECT pad, n::small $join WHERE now() - n * interval '1 day' < current_date + 1",
	'an operator that calls others' => 'SELECT pad FROM (SELECT DISTINCT ON (a) ref
		FROM (SELECT ref, ARRAY[n] a FROM o ORDER BY 2) o) o LEFT JOIN t ON id = ref',
	'a cast that checks a domain' => "SELECT pad $join WHERE ('{' || n || '}')::small[] IS NOT NULL",
	'a key that may send notices' =>
	  "SELECT pad FROM o LEFT JOIN t ON id = ref + numnode(plainto_tsquery('english', n::text))",
	'a sequence' => 'SELECT pad FROM (SELECT ref + last_value AS r FROM o, counter OFFSET 0) s
		LEFT JOIN t ON id = r',
	'row locks' => 'SELECT pad FROM (TABLE o FOR UPDATE) o LEFT JOIN t ON id = ref',
	'a column that locks change' => "SELECT o.xmax, pad $join");

hints_none($node, $refused{$_}, $_) foreach sort keys %refused;
hints_none($node, "SELECT pad $join", 'a serializable transaction',
	set => 'SET default_transaction_isolation = serializable');

hints_most($node, 'DELETE FROM t USING o WHERE t.id = o.ref', 'DELETE');

# Row 20 fails in the outer plan or in its key, and row 10 or 30 above the join.
foreach my $from ("$join WHERE 1 / (n - 20) < 5",
	'FROM o LEFT JOIN t ON id = ref + 1 / (n - 20)')
{
	foreach my $case ([ 10, qr/logarithm of zero/ ], [ 30, qr/division by zero/ ])
	{
		my ($row, $error) = @$case;
		my $last = $row < 20 ? $row : 19;
		my (undef, undef, $err) = $node->psql('postgres',
			"SET bufscale.debug_read_ahead = on;
			 SELECT pad, noisy(n), ln(abs(n - $row)) $from");

		like($err, qr/called with $last\n[^\n]*ERROR: [^\n]*$error$/,
			"errors come in their turn: row $row, $from");
	}
}

my (undef, undef, $err) = $node->psql('postgres',
	"SET bufscale.debug_read_ahead = on; SELECT 1 / (n - 2), pad FROM o
	 LEFT JOIN t ON id = CASE n WHEN 5 THEN 'NaN' ELSE ref::numeric END::int");
like($err, qr/division by zero/, 'so do errors of other classes');

# With rows of 1MB, work_mem allows a queue of only four.
my $memory = sql($node, q{
	SET bufscale.debug_read_ahead = on; SET work_mem = '4MB';
	CREATE FUNCTION memory(text) RETURNS numeric LANGUAGE sql
		AS 'SELECT sum(total_bytes) FROM pg_backend_memory_contexts';
	SELECT max(memory(wide || pad)) FROM (SELECT ref, repeat('x', 1000000 + n) wide
		FROM o LIMIT 40) o LEFT JOIN t ON id = ref});
cmp_ok($memory, '<', 16_000_000, 'wide rows do not fill the queue');

done_testing();
