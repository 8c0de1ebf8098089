# Copyright (c) 2026, the bufscale contributors

# A B-tree scan hints the leaves that it is going to step to.  To find them it
# looks at private copies of pages, which are whole and leave no trace.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleReadAheadTest;
use BufscaleTest;
use Test::More;

my $node = start_read_ahead_node();

# Splits scatter the leaves of these indexes.
sql($node, q{
	CREATE TABLE s (a int, b text, c text);
	CREATE INDEX s_up ON s (a, b) INCLUDE (c);
	INSERT INTO s SELECT nullif(k / 4000, 9), lpad(k::text, 5, '0'), repeat('c', 100)
		FROM t ORDER BY id;
	CREATE TABLE d (LIKE s);
	CREATE INDEX d_down ON d (a DESC, b DESC) INCLUDE (c);
	INSERT INTO d SELECT * FROM s ORDER BY md5(b);
	VACUUM (FREEZE, ANALYZE) s, d});

foreach my $table ('s', 'd')
{
	foreach my $condition ('a = 3', 'a > 2 AND a < 5', 'a >= 8', 'a IS NULL',
		'a = 4::bigint AND b > \'17000\'', 'a IN (1, 5)')
	{
		foreach my $order ('a, b', 'a DESC, b DESC')
		{
			hints_most($node, "SELECT c FROM $table WHERE $condition ORDER BY $order",
				"$table, $condition, $order", share => 0.75);
		}
	}
}

hints_most(
	$node, 'SELECT count(c) FROM s WHERE a = 3', 'a bitmap scan',
	only => 's_up',
	set => 'SET enable_bitmapscan = on; SET enable_indexscan = off');
hints_most($node, 'SELECT c FROM s ORDER BY a, b LIMIT 9000', 'a long limit');
hints_most($node, "SELECT c FROM s WHERE (a, b) < (3, '13000')",
	'a row comparison, whose end we do not know', share => 0.75, waste => 0.34);
hints_none($node, 'SELECT c FROM s ORDER BY a, b LIMIT 70', 'a short limit');
hints_none($node, "SELECT c FROM s WHERE b = '20000'", 'a skip scan');
hints_none($node, 'SELECT id FROM t ORDER BY id', 'leaves in order', but => 40);

sql($node, 'CREATE TABLE queue AS SELECT id FROM t ORDER BY id; CREATE INDEX ON queue (id);
	DELETE FROM queue WHERE id < 1000 AND id % 300 <> 0; VACUUM queue');
is((trace($node, 'SELECT id FROM queue ORDER BY id LIMIT 100'))[2],
	0, 'a nearly empty leaf does not make the next ones seem so');

my $pool = q{SELECT pg_stat_get_xact_blocks_fetched('s_up'::regclass);
	SELECT relblocknumber, usagecount, pinning_backends FROM pg_buffercache
	WHERE relfilenode = pg_relation_filenode('s_up') ORDER BY 1};
my @seen = map {
	sql($node, "SET bufscale.debug_read_ahead = on; SET bufscale.read_ahead = $_;
		BEGIN; @{[ evict_all() ]} SELECT count(c) FROM s WHERE a = 3; $pool")
} qw(on off);
is($seen[0], $seen[1], 'the pool and the statistics are the same');

my $copy = "SELECT test_bufscale_copy_page('t', %d) IS NOT NULL";
sql($node, evict_all());
is(sql($node, sprintf $copy, 5), 't', 'a page is copied from its file');
is(sql($node, sprintf $copy, $_), 'f', "block $_ is not there, and that is no error")
  foreach 5000, 2_000_000_000;

SKIP:
{
	skip 'no injection points', 1 if $ENV{enable_injection_points} ne 'yes';

	my $copier = $node->background_psql('postgres');
	my $other = $node->background_psql('postgres');

	$copier->query_safe(q{SELECT injection_points_set_local(),
		injection_points_attach('read-ahead-before-copy', 'wait')});
	start_query($copier, sprintf $copy, 5);
	await_waiters($other, 1, 'read-ahead-before-copy');
	$other->query_safe(
		"DELETE FROM t WHERE ctid = '(5,1)'; @{[ evict_all() ]}
		 SELECT injection_points_wakeup('read-ahead-before-copy')");
	is($copier->query_safe(''), 'f', 'a write meanwhile spoils the copy');
	$_->quit foreach $copier, $other;
}

# Damage a page behind the server's back.
my $path = $node->data_dir . '/' . sql($node, "SELECT pg_relation_filepath('t')");
my $position = 7 * sql($node, 'SHOW block_size') + 500;
open my $file, '+<:raw', $path or die "could not open $path: $!";
seek $file, $position, 0 or die "could not seek in $path: $!";
print $file 'damage';
close $file;
is(sql($node, sprintf $copy, 7), 'f', 'a damaged page is not copied');
is(sql($node, 'SELECT sum(checksum_failures) FROM pg_stat_database'),
	0, 'nor reported');

done_testing();
