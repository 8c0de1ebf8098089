# Copyright (c) 2026, the bufscale contributors

# Every pass over the pool for a relation finds all its buffers, and harms no
# others.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

# The pool holds all that we touch, and ends in a partial chunk.
my $buffers = 8192 + 100;
my $node = start_node(
	qq(
shared_buffers = $buffers
wal_level = minimal
max_wal_senders = 0
wal_skip_threshold = 0
max_locks_per_transaction = 1000
allow_in_place_tablespaces = on
));

sub file_of
{
	return sql($node, "SELECT pg_relation_filenode('$_[0]')");
}

# Count the pages of some files, by default all of them.
sub pages
{
	my ($files, $condition) = (@_, 'true');

	return sql($node,
		"SELECT count(*) FROM test_bufscale_pages() WHERE file IN ($files) AND $condition");
}

sub numbered
{
	return "SELECT test_bufscale_set_next_oid($_[0]);";
}

sub filled
{
	return "CREATE TABLE $_[0] (id int); INSERT INTO $_[0] SELECT generate_series(1, 2000);";
}

# The search itself, on empty buffers with made-up fingerprints.  Sets of files
# are close together, far apart, and on both sides of the fingerprints' wrap.
is( sql(
		$node, q{
	SET seed = 0.5;
	CREATE TEMP TABLE marks AS
		SELECT buffer, (1000000 + CASE WHEN buffer % 2 = 0 THEN random(0, 65534)
			ELSE 65535 - test_bufscale_fingerprint(1000000) + random(-40, 40) END)::oid AS file
		FROM generate_series(1, (SELECT setting::int FROM pg_settings
								 WHERE name = 'shared_buffers')) buffer
		WHERE buffer % 512 IN (0, 1) OR buffer > 8290 OR random() < 0.02;
	CREATE TEMP TABLE sets AS
		SELECT ARRAY(SELECT file FROM marks ORDER BY random() LIMIT size) AS files
		FROM unnest('{2, 3, 4, 5, 6, 30, 1000}'::int[]) size, generate_series(1, 20)
		UNION ALL SELECT ARRAY[file] FROM marks;
	DO $$ DECLARE f oid[]; wanted int[]; got int[]; BEGIN
		FOR pass IN 1..2 LOOP	-- the first loads the catalogs that we need
			DELETE FROM marks WHERE buffer IN (SELECT buffer FROM test_bufscale_pages());
			PERFORM test_bufscale_set_fingerprint(buffer, test_bufscale_fingerprint(file))
				FROM marks WHERE pass = 2;
			FOR f IN TABLE sets LOOP
				wanted := ARRAY(SELECT buffer FROM marks WHERE file = ANY (f) ORDER BY 1);
				got := ARRAY(SELECT test_bufscale_candidates(f));
				ASSERT pass = 1 OR got @> wanted, format('%s for %s', got, wanted);
				EXIT WHEN pass = 1;
			END LOOP;
		END LOOP;
	END $$;
	SELECT count(*) > 100 FROM marks}),
	't',
	'a scan yields every buffer with a wanted fingerprint');
$node->restart;

# "twin" shares its fingerprint with each table that we number by doomed().
my $twin = my $last = 100_000;
sql($node, numbered($twin) . filled('twin'));
is(file_of('twin'), $twin, 'we can choose file numbers');
is( sql($node, "SELECT count(*) FROM test_bufscale_candidates('{$twin}')"),
	pages($twin),
	'a scan yields only buffers with a wanted fingerprint');

sub doomed
{
	$last += 65535;
	return numbered($last);
}

# The rows of twin exist only in the pool, so a lost buffer shows.
sql($node, 'UPDATE twin SET id = -id');
my $twin_pages = pages($twin, 'dirty');

sub twin_is_spared
{
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(pages($twin, 'dirty'), $twin_pages, "$_[0] spares the twin");
}

foreach my $statement (
	'DROP TABLE t',
	'TRUNCATE t',
	'VACUUM FULL t',
	'ALTER TABLE t ALTER id TYPE bigint',
	'ALTER TABLE t SET UNLOGGED')
{
	sql($node, 'DROP TABLE IF EXISTS t;' . doomed() . filled('t'));
	is( sql($node,
			"SELECT test_bufscale_fingerprint($twin) = test_bufscale_fingerprint(pg_relation_filenode('t'))"),
		't', 'fingerprints collide');
	cmp_ok(pages($last), '>', 5, 'the table is in the pool');
	sql($node, $statement);
	is(pages($last), 0, "$statement leaves no buffer");
	twin_is_spared($statement);
}
sql($node, 'DROP TABLE t');

sql($node, doomed() . 'BEGIN;' . filled('t') . 'ROLLBACK');
is(pages($last), 0, 'an abort leaves no buffer');
twin_is_spared('an abort');

# Partial truncation
sql($node, doomed() . filled('t') . 'DELETE FROM t WHERE id > 500; VACUUM t');
my $size = sql($node,
	"SELECT pg_relation_size('t') / current_setting('block_size')::int");
is(pages($last, "fork = 0 AND block >= $size"), 0, 'VACUUM drops the tail');
is(pages($last, 'fork = 0'), $size, 'and keeps the head');
is(sql($node, 'SELECT count(*), max(ctid) < \'(5,0)\' FROM t'), '500|t', 'with its rows');
cmp_ok($size, '<', 5, 'the file was shortened');
twin_is_spared('VACUUM');

sql($node, "SELECT pg_buffercache_evict_relation('t')");
is(pages($last), 0, 'evicting a relation leaves no buffer');
twin_is_spared('evicting');
is( sql($node,
		"CREATE VIEW v AS SELECT; SELECT * FROM pg_buffercache_evict_relation('v')"),
	'0|0|0', 'a relation without storage has no buffers');
sql($node, 'DROP TABLE t');

# Every fork.  Only sequences and indexes put their init fork in the pool.
sql($node,
		doomed() . filled('t') . 'VACUUM t;'
	  . doomed() . 'CREATE UNLOGGED SEQUENCE s');
my $files = file_of('t') . ", $last";
is( sql($node,
		"SELECT array_agg(DISTINCT fork) FROM test_bufscale_pages() WHERE file IN ($files)"),
	'{0,1,2,3}', 'all forks are in the pool');
is(pages($last, 'dirty'), 0, 'FlushRelationBuffers() writes all forks');
sql($node, 'BEGIN; DROP TABLE t; DROP SEQUENCE s; COMMIT');
is(pages($files), 0, 'no fork survives');
twin_is_spared('flushing and dropping');

# A directory in the place of the second segment makes an extension fail.
my $segment = sql($node, "SELECT setting FROM pg_settings WHERE name = 'segment_size'");
sql($node, doomed());
sparse_table($node, 't', $segment);
my $obstacle = $node->data_dir . '/' . sql($node, "SELECT pg_relation_filepath('t')") . '.1';
mkdir $obstacle or die "could not create $obstacle: $!";
isnt($node->psql('postgres', 'INSERT INTO t SELECT FROM generate_series(1, 10000)'),
	0, 'the extension fails');
rmdir $obstacle or die "could not remove $obstacle: $!";
cmp_ok(pages($last, "block >= $segment AND NOT valid"), '>', 0,
	'and leaves a page past the end');
sql($node, 'DROP TABLE t');
is(pages($last), 0, 'which is dropped too');

# Thousands at once, with fingerprints all over.  The commit that creates them
# must flush them, since they have no WAL.
my $many = 'SELECT 2000000 + 31 * i FROM generate_series(1, 2000) i';
sql(
	$node, qq{
	DO \$\$ DECLARE n int; BEGIN FOR n IN $many LOOP
		PERFORM test_bufscale_set_next_oid(n);
		EXECUTE format('CREATE TABLE many_%s (); INSERT INTO many_%1\$s SELECT', n);
	END LOOP; END \$\$});
is(pages($many), 2000, 'thousands of tables are in the pool');
is(pages($many, 'dirty'), 0, 'the commit has flushed them');
sql($node,
	"SELECT 'DROP TABLE ' || string_agg('many_' || n, ',') FROM ($many) m (n) \\gexec");
is(pages($many), 0, 'and one transaction drops them');
twin_is_spared('that');
is(sql($node, 'SELECT count(*) FROM twin WHERE id < 0'), 2000, 'it has all its rows');

# What is flushed instead of logged, or before a copy, survives a crash.
sql($node, "CREATE TABLESPACE elsewhere LOCATION ''");
sql($node, doomed() . 'BEGIN;' . filled('unwritten') . 'COMMIT');
sql($node,
	doomed() . filled('moved') . 'ALTER TABLE moved SET TABLESPACE elsewhere');
is(pages($last), 0, 'moving a table leaves no buffer');
$node->stop('immediate');
$node->start;
is(sql($node, "SELECT count(*) FROM $_"), 2000, "$_ survives a crash")
  foreach qw(unwritten moved);

# A file number is free again once its row and its file are gone.
sql($node, doomed() . filled('t') . 'DROP TABLE t');
sql($node, 'VACUUM (INDEX_CLEANUP ON) pg_class; CHECKPOINT;' . numbered($last));
sparse_table($node, 't', 5);
is(file_of('t'), $last, 'a file number is used again');
is(sql($node, 'SELECT count(*) FROM t'), 0, 'the old pages do not come back');
sql($node, 'DROP TABLE t');
is(pages($last), 0, 'and the new ones go in their turn');

# A table in every chunk
sparse_table($node, 't', 2 * $buffers);
$files = file_of('t');
sql($node, "SELECT test_bufscale_read('t', b) FROM generate_series(0, 2 * $buffers - 1) b");
cmp_ok(pages($files), '>', 0.8 * $buffers, 'a table fills the pool, but for hot catalog pages');
sql($node, 'DROP TABLE t');
is(pages($files), 0, 'and leaves it');
is_consistent($node, 'after all that');

# Entries that an extension might make, for a buffer that holds another page
$node->restart;
sql($node, filled('t') . 'SELECT count(*) FROM twin');
$files = file_of('t');
my $buffer = sql($node, "SELECT min(buffer) FROM test_bufscale_pages() WHERE file = $files");
my $candidates = "SELECT count(*) FROM test_bufscale_candidates('{$files}')";
is(sql($node, "SELECT test_bufscale_enter_briefly($twin, 0, $buffer)"), 'f', 'an insert fails');
is(sql($node, $candidates), pages($files), 'and changes nothing');
is(sql($node, "SELECT test_bufscale_enter_briefly($twin, 999, $buffer)"), 't',
	'a tagged buffer is entered');
is(sql($node, $candidates), $buffers, 'so scans yield every buffer');
sql($node, 'DROP TABLE t');
is(pages($files), 0, 'and miss none');
$node->restart;

# The checks themselves must notice a wrong fingerprint.
sql($node, filled('t'));
sql($node,
	"SELECT test_bufscale_set_fingerprint(min(buffer), 0) FROM test_bufscale_pages()
	 WHERE file = pg_relation_filenode('t')");
like(sql($node, 'SELECT test_bufscale_check()'), qr/lacks the fingerprint/,
	'a wrong fingerprint is reported');

done_testing();
