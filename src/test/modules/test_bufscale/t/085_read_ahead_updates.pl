# Copyright (c) 2026, the bufscale contributors

# An UPDATE hints the leaves in which it will enter its new rows.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleReadAheadTest;
use BufscaleTest;
use Test::More;

my $node = start_read_ahead_node();
my $range = 'WHERE k BETWEEN 1000 AND 1299';
my @other = (only => 't_id');

sql($node, 'CREATE TABLE roomy (LIKE t INCLUDING INDEXES) WITH (fillfactor = 80);
	INSERT INTO roomy TABLE t; VACUUM (FREEZE, ANALYZE) roomy');

hints_most($node, "UPDATE t SET pad = pad $range", 'full pages', @other, share => 0.7);
hints_most($node, "UPDATE t SET pad = pad $range", 'with dead rows in between', @other, share => 0.6);
is((trace($node, "UPDATE roomy SET pad = pad $range", only => 'roomy_id_idx'))[0],
	0, 'HOT updates need no leaves');
hints_most($node, "UPDATE roomy SET k = k + 50000 $range",
	'an update that cannot be HOT', only => 'roomy_id_idx', share => 0.7);

is((trace($node, 'UPDATE roomy SET k = k WHERE k BETWEEN 3000 AND 3299', only => 'roomy_id_idx'))[0],
	0, 'nor do those that set a key to what it was');
hints_most($node, "UPDATE t SET pad = pad WHERE k BETWEEN 3000 AND 3299 AND pad <> ''",
	'a filter that all rows pass', @other, share => 0.7);
hints_most($node, 'UPDATE t SET pad = pad WHERE k = ANY (ARRAY(SELECT generate_series(4000, 39999, 113)))',
	'an array of keys', @other, share => 0.6);
hints_most($node, 'UPDATE t SET pad = pad FROM generate_series(4001, 39999, 127) g WHERE k = g',
	'a join', @other, share => 0.6);
hints_most(
	$node, 'UPDATE t SET pad = pad WHERE k BETWEEN 3400 AND 3599', 'a bitmap scan', @other,
	share => 0.4, set => 'SET enable_bitmapscan = on; SET enable_indexscan = off');

$range = 'WHERE k BETWEEN 2000 AND 2299';
is((trace($node, "UPDATE t SET id = id + 50000 $range", @other))[0],
	0, 'an index whose key changes is left alone');
is((trace($node, "UPDATE t SET pad = pad $range AND id % 50 = 0", @other))[0],
	0, 'so is an update of a few of the rows');

is( sql($node, q{
		CREATE FUNCTION same(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
			AS 'BEGIN RETURN $1; END';
		CREATE TABLE g (k int PRIMARY KEY, a int, b int GENERATED ALWAYS AS (same(a)) STORED);
		INSERT INTO g SELECT n, n FROM generate_series(1, 100) n;
		REVOKE EXECUTE ON FUNCTION same FROM PUBLIC;
		CREATE ROLE regress_other; GRANT ALL ON g TO regress_other;
		SET bufscale.debug_read_ahead = on;
		BEGIN; DELETE FROM g WHERE k < 50; SET ROLE regress_other;
		UPDATE g SET a = 1 WHERE k < 50; SELECT 'done'}),
	'done',
	'an update of no rows prepares no generated column');

done_testing();
