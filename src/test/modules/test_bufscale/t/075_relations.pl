# Copyright (c) 2026, the bufscale contributors

# bufscale_relations agrees with pg_buffercache, and waits for no table.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Cluster;
use Test::More;

my $node = start_node(
	"shared_buffers = 4000\nallow_in_place_tablespaces = on
	 bufscale.bgwriter_feed = off", allows_streaming => 1);

sql(
	$node, q{
	CREATE VIEW expected AS
		SELECT pg_filenode_relation(reltablespace, relfilenode), count(*),
			count(*) FILTER (WHERE isdirty) AS dirty,
			count(*) FILTER (WHERE test_bufscale_lives(bufferid) > 0) AS hot,
			count(*) FILTER (WHERE test_bufscale_is_kept(bufferid)) AS kept
		FROM pg_buffercache
		WHERE reldatabase IN
			(0, (SELECT oid FROM pg_database WHERE datname = current_database()))
		GROUP BY 1;
	CREATE VIEW differences AS
		(TABLE bufscale_relations EXCEPT ALL TABLE expected) UNION ALL
		(TABLE expected EXCEPT ALL TABLE bufscale_relations)});

# Looking brings catalog pages into the pool, so only the last look counts.
sub agrees
{
	my ($server, $name) = @_;
	my $look = 'SELECT FROM differences OFFSET 1000000;';
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return is(sql($server, "$look $look TABLE differences"), '', $name);
}

sub row_of
{
	my ($relation, $columns) = @_;

	return sql($node,
		"SELECT $columns FROM bufscale_relations
		 WHERE relation IS NOT DISTINCT FROM ${relation}::regclass");
}

sub read_pages
{
	my ($table, $pages) = @_;

	return "SELECT count(test_bufscale_read('$table', b))
			FROM generate_series(0, $pages - 1) b;";
}

# The columns
sparse_table($node, 'small', 100);
sparse_table($node, 'listed', 50);
sparse_table($node, 'big', 12000);
sql($node, "ALTER DATABASE postgres SET bufscale.keep_relations = 'listed'");
sql($node, read_pages('small', 100) . read_pages('listed', 50));
is(row_of("'small'", '*'), 'small|100|0|0|0', 'pages that were read once');
is(row_of("'listed'", 'buffers, kept'), '50|50', 'kept pages');

# The policy notices hits only as misses move its hands.
sql(
	$node, q{
	SELECT count(test_bufscale_read('big', b)), count(test_bufscale_read('small', b % 100))
	FROM generate_series(0, 5999) b});
cmp_ok(row_of("'small'", 'hot'), '>', 0, 'pages that were used again are hot');
sql($node, "SELECT pg_buffercache_evict_relation('big')");
is(row_of("'big'", '*'), '', 'a relation without buffers has no row');

sql($node, 'CREATE TABLE forks (i int); INSERT INTO forks VALUES (1)');
is(row_of("'forks'", 'buffers, dirty'), '1|1', 'a dirty page');
sql($node, 'VACUUM forks; CHECKPOINT');
is(row_of("'forks'", 'buffers, dirty'),
	'5|0', 'the free space map and the visibility map count too');
agrees($node, 'all columns agree');

# Which relation a file belongs to
sql(
	$node, q{
	CREATE TABLESPACE other LOCATION '';
	CREATE TABLE elsewhere TABLESPACE other AS SELECT 1;
	CREATE UNLOGGED TABLE unlogged (t text PRIMARY KEY);
	INSERT INTO unlogged VALUES ('a');
	CREATE SEQUENCE sequence;
	VACUUM FULL pg_class, pg_authid});
is(row_of("'$_'", 'buffers > 0'), 't', "$_ has its name")
  foreach qw(elsewhere unlogged_pkey sequence pg_class pg_authid);
agrees($node, 'tablespaces, and mapped and shared catalogs');

# A copy of a database has files of the same numbers.
$node->safe_psql('template1',
	'CREATE DATABASE copy TEMPLATE postgres STRATEGY file_copy');
$node->safe_psql('copy', read_pages('big', 30));
is(row_of("'big'", '*'), '', 'another database is left out');
$node->safe_psql('copy', 'ALTER TABLE elsewhere SET TABLESPACE pg_default');
sql($node, 'ALTER DATABASE copy SET TABLESPACE other');
is( $node->safe_psql(
		'copy',
		read_pages('big', 30)
		  . "SELECT buffers FROM bufscale_relations WHERE relation = 'big'::regclass;
			 SELECT count(*) FROM bufscale_relations WHERE relation IS NULL"),
	"30\n30\n0",
	'a database with a tablespace of its own');

# Other sessions
my $other = $node->background_psql('postgres');

is(row_of('NULL', '*'), '', 'no file is nameless');
$other->query_safe(
	'BEGIN; CREATE TABLE unseen AS SELECT 1; DROP TABLE forks;
	 TRUNCATE elsewhere; INSERT INTO elsewhere VALUES (2)');
is(row_of('NULL', 'buffers'), '2', 'uncommitted files make one row');
is(row_of("'forks'", 'buffers'), '5', 'an uncommitted DROP stops nobody');
agrees($node, 'while a transaction is open');
$other->query_safe('COMMIT');
is(row_of('NULL', '*'), '', 'its commit leaves no file nameless');

is( $other->query_safe(
		q{BEGIN;
		  SELECT FROM bufscale_relations OFFSET 1000000;
		  SELECT string_agg(relation::regclass::text, ' ' ORDER BY relation)
		  FROM pg_locks WHERE pid = pg_backend_pid();
		  COMMIT}),
	'pg_locks bufscale_relations',
	'no lock outlasts the call');

is( sql($node,
		q{BEGIN;
		  REINDEX INDEX pg_class_oid_index;
		  SELECT count(*) FILTER (WHERE relation = 'pg_class_oid_index'::regclass),
			count(*) FILTER (WHERE relation IS NULL)
		  FROM bufscale_relations}),
	'1|1',
	'a mapped catalog that we have replaced has one row');

# Let a temporary table's row name the file of a permanent one.
$other->query_safe(
	q{CREATE TEMP TABLE twin (); BEGIN;
	  UPDATE pg_class SET relfilenode = pg_relation_filenode('unseen')
	  WHERE relname = 'twin'});
is( $other->query_safe(
		q{SELECT relation FROM bufscale_relations
		  WHERE relation IN ('twin'::regclass, 'unseen'::regclass); ROLLBACK}),
	'unseen',
	'a temporary table with the same file number is not mistaken for it');
$other->quit;

# Many relations
sql(
	$node, q{
	SELECT format('CREATE SEQUENCE s%s', i) FROM generate_series(1, 1500) i \gexec});
is( sql($node,
		q{SET work_mem = '64kB'; SET temp_file_limit = 0;
		  SELECT count(*) > 1500 FROM bufscale_relations}),
	't',
	'a result larger than work_mem needs no temporary file');
agrees($node, 'with many relations');

# With more pages in pg_class than files in the pool, the index is used.
my $pg_class = sql($node, "SELECT pg_relation_filepath('pg_class')");
my $block_size = sql($node, 'SHOW block_size');

$node->stop;
truncate($node->data_dir . "/$pg_class", 900 * $block_size)
  or die "could not extend $pg_class: $!";
$node->start;
is( sql($node,
		q{SELECT FROM elsewhere, unseen OFFSET 1;
		  SELECT FROM bufscale_relations OFFSET 1000000;
		  SELECT count(*) FILTER (WHERE relation IN
				('elsewhere'::regclass, 'unseen'::regclass, 'pg_authid'::regclass)),
			count(*) FILTER (WHERE relation IS NULL)
		  FROM bufscale_relations}),
	'3|0',
	'files are found through the index');
cmp_ok(
	sql($node,
		q{SELECT test_bufscale_pages_requested() AS before \gset
		  SELECT FROM bufscale_relations OFFSET 1000000;
		  SELECT test_bufscale_pages_requested() - :before}),
	'<', 900,
	'a large pg_class is not read for a few files');

# A standby
$node->backup('backup');

my $standby = PostgreSQL::Test::Cluster->new('standby');

$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
sql($node, 'CREATE TABLE replayed AS SELECT 1');
$node->wait_for_replay_catchup($standby);
is( sql($standby,
		"SELECT buffers FROM bufscale_relations WHERE relation = 'replayed'::regclass"
	),
	'1',
	'a standby shows what it has replayed');
agrees($standby, 'on a standby');

done_testing();
