# Copyright (c) 2026, the bufscale contributors

# A B-tree scan hints the rows that it is going to read, and few others.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleReadAheadTest;
use BufscaleTest;
use Test::More;

my $node = start_read_ahead_node();
my $range = 'FROM t WHERE k BETWEEN 1000 AND 1999';
my @heap = (only => 't');

foreach my $order ('ORDER BY k', 'ORDER BY k DESC')
{
	hints_most($node, "SELECT pad $range $order", $order, @heap, share => 0.99);
	hints_most($node, "SELECT pad $range $order LIMIT 40 OFFSET 10",
		"$order with a limit", @heap, share => 0.98);
}
hints_most($node, "DELETE $range", 'DELETE', @heap);
hints_most($node, "SELECT sum(id) FROM (SELECT id $range OFFSET 0) s LIMIT 1",
	'an aggregate below a limit', @heap);
hints_most($node, "DECLARE c CURSOR FOR SELECT pad $range; FETCH 60 c",
	'one fetch from a cursor', @heap);

hints_none($node, "SELECT pad $range ORDER BY k LIMIT 1", 'LIMIT 1');
hints_none($node, "SELECT pad $range ORDER BY k LIMIT 3", 'LIMIT 3', but => 3);
hints_none($node, "SELECT EXISTS (SELECT $range AND pad <> '')", 'EXISTS');
hints_none($node, 'SELECT pad FROM t WHERE id = 77', 'one key');
hints_none($node, 'SELECT pad FROM t WHERE id BETWEEN 1000 AND 2999',
	'rows in the order of the index', @heap, but => 3);
hints_most($node, 'SELECT pad FROM t WHERE id BETWEEN 1000 AND 2999 ORDER BY id DESC',
	'the same backwards', @heap, share => 0.6);

sql($node, 'CREATE INDEX t_stride ON t ((id % 24), id)');
hints_none($node, 'SELECT pad FROM t WHERE id % 24 = 7 ORDER BY id',
	'ascending pages with small gaps', @heap, but => 15);

sql($node, 'CREATE INDEX t_groups ON t ((id / 50 * 7919 % 800))');
hints_most($node, 'SELECT pad FROM t WHERE id / 50 * 7919 % 800 < 30',
	'short runs of pages', @heap);

# The plan does not tell where these stop.
foreach my $rows (5, 20, 60, 100, 300)
{
	my ($hinted, $read, $wasted) = trace($node,
		"DECLARE c CURSOR FOR SELECT pad $range;" . 'MOVE c;' x $rows, @heap);

	cmp_ok($wasted, '<=', $read / 3, "$rows single fetches waste little");
	cmp_ok($hinted, '>', 0.9 * $read, 'and most have hints') if $rows == 300;
}

my ($hinted, $read, $wasted) = trace(
	$node, "DECLARE c CURSOR FOR SELECT pad $range;" . 'MOVE c;' x 150,
	@heap, set => 'SET effective_io_concurrency = 2');
ok($wasted > 0 && $wasted <= 4, 'the depth follows effective_io_concurrency');

sql($node, 'VACUUM t');
is((trace($node, "SELECT k $range", @heap))[0], 0, 'an index-only scan hints no rows');
sql($node, 'DELETE FROM t WHERE id % 60 = 0');
hints_most($node, "SELECT k $range", 'one whose pages are not all-visible', @heap);

hints_none(
	$node, "CREATE TEMP TABLE temporary AS TABLE t; CREATE INDEX ON temporary (k);
	SELECT count(pad) FROM temporary WHERE k < 1000", 'a temporary table');

done_testing();
