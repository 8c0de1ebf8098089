# Copyright (c) 2026, the bufscale contributors

# DROP while other processes write, evict and reuse the table's buffers.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  unless $ENV{enable_injection_points} eq 'yes';

# With one partition, the buffer that was listed last is the next to be used.
my $node = start_node(
	"shared_buffers = 2048\nbufscale.partitions = 1\nio_method = sync");
sql($node, 'CREATE EXTENSION test_tag_hash');
my ($observer, $dropper, $writer) =
  map { $node->background_psql('postgres') } 1 .. 3;

sub observe
{
	return $observer->query_safe($_[0]);
}

sub pages
{
	return observe("SELECT count(*) FROM test_bufscale_pages() WHERE file = $_[0]");
}

sub release
{
	return observe(
		"SELECT injection_points_detach('$_[0]'), injection_points_wakeup('$_[0]')");
}

# TAGGED IS MARKED: DROP has cleared a buffer's tag but not yet deleted its
# entry, and meanwhile the buffer gets a page of another table.  That page must
# be under another mapping lock.
sparse_table($node, $_, 100) foreach qw(first second);
my $file = observe("SELECT pg_relation_filenode('second')");
my $block = observe(
	qq{
	SELECT min(b) FROM pg_database, generate_series(1, 99) b
	WHERE datname = current_database() AND
		test_tag_hash(dattablespace, oid, $file, 0, b) % 128 <>
		test_tag_hash(dattablespace, oid, pg_relation_filenode('first'), 0, 0) % 128});
observe("SELECT test_bufscale_read('first', 0), test_bufscale_read('second', 0)");
my $buffer = observe("SELECT test_bufscale_prefetch('first', 0)");
my $point = 'buffer-lookup-before-delete';

# Fill the observer's catalog caches, so that it reads only what we ask for.
observe("SELECT test_bufscale_list_buffer($buffer)");
observe("SELECT injection_points_attach('nowhere', 'wait'), injection_points_detach('nowhere')");
await_waiters($observer, 0, $point);

$dropper->query_safe(
	"SELECT injection_points_set_local(), injection_points_attach('$point', 'wait')");
start_query($dropper, 'DROP TABLE first');
await_waiters($observer, 1, $point);
observe("SELECT test_bufscale_list_buffer($buffer), test_bufscale_read('second', $block)");
is(observe("SELECT test_bufscale_prefetch('second', $block)"),
	$buffer, 'a buffer is reused before its old entry is deleted');
release($point);
$dropper->query_safe('');
is_consistent($node, 'after the late delete');
observe('DROP TABLE second');
is(pages($file), 0, 'the new page is found');

# DROP must wait for a write of its page, or the writer would find no file.
$point = 'buffer-flush-before-write';
foreach my $by ('checkpoint', 'eviction')
{
	observe('CREATE TABLE t (); INSERT INTO t SELECT');
	$file = observe("SELECT pg_relation_filenode('t')");
	$buffer = observe("SELECT test_bufscale_prefetch('t', 0)");

	# Leave this page the only dirty one.
	1 while observe(
		"SELECT count(pg_buffercache_evict(buffer)) FROM test_bufscale_pages()
		 WHERE dirty AND buffer <> $buffer");
	observe("SELECT injection_points_attach('$point', 'wait')");
	start_query($writer,
		$by eq 'checkpoint' ? 'CHECKPOINT' : "SELECT pg_buffercache_evict($buffer)");
	await_waiters($observer, 1, $point);
	is( observe("SELECT pinning_backends FROM pg_buffercache WHERE bufferid = $buffer"),
		1, "the $by is writing the page");
	start_query($dropper, 'DROP TABLE t');
	await_waiters($observer, 1, 'BufferIo');
	release($point);
	$_->query_safe('') foreach $writer, $dropper;
	is(pages($file), 0, "DROP waits for a write by $by, and leaves no buffer");
}
$_->quit foreach $observer, $dropper, $writer;

# All of it at once.  Each client checks its own table.
sparse_table($node, 'large', 10000);
$node->pgbench(
	'--no-vacuum --client=4 --transactions=50',
	0,
	[qr{processed: 200/200}],
	[qr{^$}],
	'drops beside eviction and checkpoints',
	{
		'021_drop@5' => q{
			CREATE TABLE t_:client_id AS SELECT generate_series(1, 3000) id;
			SELECT pg_relation_filenode('t_:client_id') AS file \gset
			DELETE FROM t_:client_id WHERE id > 1000;
			VACUUM t_:client_id;
			SELECT 1 / (count(*) = 1000)::int FROM t_:client_id;
			DROP TABLE t_:client_id;
			SELECT 1 / (count(*) = 0)::int FROM test_bufscale_pages() WHERE file = :file;},
		'021_evict@4' => q{
			\set first random(0, 8000)
			SELECT count(test_bufscale_read('large', b)) FROM generate_series(:first, :first + 1500) b;},
		'021_checkpoint@1' => 'CHECKPOINT'
	});
is_consistent($node, 'at the end');

done_testing();
