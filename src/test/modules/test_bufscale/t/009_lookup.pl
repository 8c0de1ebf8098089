# Copyright (c) 2026, the bufscale contributors

# A hit takes no mapping lock, and never gets the wrong page.  The capitals name
# the rules in hint_lookup.c.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'injection points are not supported by this build'
  unless $ENV{enable_injection_points} eq 'yes';

# The pool holds all that we read, and its hint table is nearly empty.  With
# one partition, the buffer that was listed last is the next to be used.
my $node = start_node(
	"shared_buffers = 16384\nbufscale.partitions = 1\nio_method = sync");
sql($node, 'CREATE EXTENSION test_tag_hash');
sparse_table($node, $_, 1000) foreach qw(t doomed);
sql($node, 'CREATE TABLE rows AS SELECT generate_series(1, 10000)');

my ($observer, $reader, $other) =
  map { $node->background_psql('postgres') } 1 .. 3;

sub observe
{
	return $observer->query_safe($_[0]);
}

sub reading
{
	return "SELECT test_bufscale_read('t', $_[0])";
}

sub buffer_of
{
	my ($block, $table) = (@_, 't');

	return observe("SELECT test_bufscale_prefetch('$table', $block)");
}

sub pins
{
	return observe('SELECT sum(pinning_backends) FROM pg_buffercache');
}

sub attach
{
	my ($session, $point) = @_;

	return $session->query_safe(
		"SELECT injection_points_attach('$point', 'wait')");
}

# Let the process that waits at a point go on, and not stop there again.
sub release
{
	return observe(
		"SELECT injection_points_detach('$_[0]'), injection_points_wakeup('$_[0]')"
	);
}

# Fill the sessions' catalog caches, so that they read only what we ask for.
foreach my $session ($observer, $reader, $other)
{
	$session->query_safe(
		"SELECT injection_points_set_local(), test_bufscale_read('t', 0),
				test_bufscale_prefetch('t', 0), test_bufscale_cleanup_lock('t', 0)");
	$session->query_safe('SELECT count(*) FROM rows') foreach 1, 2;
	attach($session, 'nowhere');
	$session->query_safe(
		"SELECT injection_points_detach('nowhere')");
	$session->query_safe(reading(0));
}
await_waiters($observer, 0, 'nowhere');

# No mapping lock

my $point = 'test-bufscale-mapping-locks-held';
my $buffer = buffer_of(0);

attach($other, $point);
start_query($other, 'SELECT test_bufscale_hold_mapping_locks()');
await_waiters($observer, 1, $point);

is($reader->query_safe(reading(0)), 'f', 'ReadBuffer needs no mapping lock');
is(buffer_of(0), $buffer, 'nor does PrefetchBuffer');
is($reader->query_safe('SELECT count(*) FROM rows'),
	10000, 'nor does a read stream');

reload_with($node, 'bufscale.lockfree_lookup', 'off', $reader);
start_query($reader, reading(0));
await_waiters($observer, 1, 'BufferMapping');
reload_with($node, 'bufscale.lockfree_lookup', 'on', $observer);
release($point);
is($reader->query_safe(''), 'f', 'but they do when it is switched off');
$other->query_safe('');
reload_with($node, 'bufscale.lockfree_lookup', 'on', $reader, $other);

# Hints that are missing or wrong

my $has_hint = "SELECT test_bufscale_has_hint('t', 0, $buffer)";

foreach my $wrong (0, 1, 40)
{
	observe("SELECT test_bufscale_set_hints('t', 0, $buffer + 1, $wrong)");
	is(observe($has_hint), 'f', "a page has $wrong wrong hints and no right one");
	is($reader->query_safe(reading(0)), 'f', 'it is found all the same');
	is(observe($has_hint), 't', 'and its hint is restored');
}
observe("SELECT test_bufscale_set_hints('t', 0, $buffer, 1)");

# Two pages with one hash value.  Among a million there are some 100 pairs.
sparse_table($node, 'huge', 0);
my $path = $node->data_dir . '/' . sql($node, "SELECT pg_relation_filepath('huge')");
my $segment = sql($node, "SELECT pg_size_bytes(current_setting('segment_size'))");
my ($twin1, $twin2) = split /\|/, sql(
	$node, q{
	SELECT min(b), max(b)
	FROM pg_database, pg_relation_filenode('huge') rel,
		 generate_series(0, 999999) b
	WHERE datname = current_database()
	GROUP BY test_tag_hash(dattablespace, oid, rel, 0, b)
	HAVING count(*) > 1 ORDER BY 2 LIMIT 1});

foreach my $n (0 .. $twin2 * sql($node, 'SHOW block_size') / $segment)
{
	my $file = $n == 0 ? $path : "$path.$n";

	append_to_file($file, '');
	truncate($file, $segment) or die "could not extend $file: $!";
}
my $twins =
  "SELECT test_bufscale_read('huge', $twin1), test_bufscale_read('huge', $twin2)";
is(observe("$twins; $twins"), "t|t\nf|f", 'pages with equal hashes coexist');
observe('SELECT pg_buffercache_evict(' . buffer_of($twin1, 'huge') . ')');
is(observe($twins), 't|f', 'and evicting one leaves the other');

# ONLY VALID

my ($before_pin, $after_pin) =
  ('buffer-lookup-before-pin', 'buffer-lookup-after-pin');

# Stop the reader when it has seen a block's tag and state but has no pin yet,
# and evict the block.  Returns the buffer.
sub evict_under_reader
{
	my ($block) = @_;

	observe(reading($block));

	my $id = buffer_of($block);

	$reader->query_safe(
		"SELECT injection_points_attach('$before_pin', 'wait'),
				injection_points_attach('$after_pin', 'wait')");
	start_query($reader, reading($block));
	await_waiters($observer, 1, $before_pin);
	is(observe("SELECT buffer_evicted FROM pg_buffercache_evict($id)"),
		't', "block $block is evicted under the reader");
	return $id;
}

# A reader that pinned the empty buffer would stop at the second point.
evict_under_reader(1);
release($before_pin);
is($reader->query_safe(''), 't', 'an evicted buffer is not pinned');
observe("SELECT injection_points_detach('$after_pin')");

is(observe("SELECT test_bufscale_read_twice('t', 2)"),
	't', 'our own pin does not pass for a finished read');
is(observe("SELECT test_bufscale_pin_while_locked('t', 2)"),
	'f', 'a buffer whose header is locked is not pinned');

# The buffer comes back with another page and the same state word.
$buffer = evict_under_reader(3);
observe("SELECT test_bufscale_list_buffer($buffer), test_bufscale_read('t', 4)");
is(buffer_of(4), $buffer, 'another page takes its buffer');
release($before_pin);
await_waiters($observer, 1, $after_pin);
is(pins(), 1, 'the reader holds a stray pin');

# BRIEF STRAYS
start_query($other, "SELECT test_bufscale_cleanup_lock('t', 4)");
await_waiters($observer, 1, 'BufferPin');
release($after_pin);
is($reader->query_safe(''), 't', 'it notices, and reads its own page');
is($other->query_safe(''), '', 'the waiter for a cleanup lock wakes up');
is(pins(), 0, 'no pin is left');

is(observe("SELECT test_bufscale_read_while_cancelled('t', 3)"),
	't', 'a hit processes no interrupt');

# VALID IS MAPPED: DROP has cleared a buffer's tag but not yet deleted its
# entry, and meanwhile the buffer is entered under another tag.  That tag must
# be under another mapping lock.
my $block = sql(
	$node, q{
	SELECT min(b) FROM pg_database, generate_series(10, 999) b
	WHERE datname = current_database() AND
		test_tag_hash(dattablespace, oid, pg_relation_filenode('t'), 0, b) % 128 <>
		test_tag_hash(dattablespace, oid, pg_relation_filenode('doomed'), 0, 0) % 128});

$point = 'buffer-lookup-before-delete';
observe("SELECT test_bufscale_read('doomed', 0)");
$buffer = buffer_of(0, 'doomed');
attach($other, $point);
start_query($other, 'DROP TABLE doomed');
await_waiters($observer, 1, $point);
observe("SELECT test_bufscale_list_buffer($buffer), test_bufscale_read('t', $block)");
is(buffer_of($block), $buffer, 'a buffer has two entries');
release($point);
$other->query_safe('');
is($reader->query_safe(reading($block)), 'f', 'the late delete spares the new page');

is_consistent($node, 'at the end');
$_->quit foreach $observer, $reader, $other;
done_testing();
