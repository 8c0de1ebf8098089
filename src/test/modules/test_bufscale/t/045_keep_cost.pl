# Copyright (c) 2026, the bufscale contributors

# What a session reads for a kept table does not grow with its partitions.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleKeepTest;
use BufscaleTest;
use Test::More;

my $node = start_keep_node();

sql($node,
	'CREATE TABLE parted (i int PRIMARY KEY) PARTITION BY LIST (i);'
	  . join '',
	map { "CREATE TABLE p$_ PARTITION OF parted FOR VALUES IN ($_);" } 1 .. 200);

# Returns the pages that a new session has asked for, after some commands.
sub pages_for
{
	my ($commands) = @_;
	my $query = "$commands; SELECT test_bufscale_pages_requested()";

	return (split /\n/, sql($node, $query))[-1];
}

sub costs
{
	my ($partition) = @_;

	# The first session after DDL may have to write the relcache's file.
	pages_for('SELECT');
	return pages_for('SELECT'), pages_for('TRUNCATE p1'),
	  pages_for(
		"CREATE TABLE p$partition PARTITION OF parted FOR VALUES IN ($partition)"
	  );
}

my @plain = costs(201);
keep($node, 'parted');
my @kept = costs(202);

foreach my $what ('a login', 'TRUNCATE of a partition', 'a new partition')
{
	cmp_ok(shift @kept, '<=', 1.5 * shift @plain, "pages for $what");
}

# What sessions remember for each other must not outlive a change.
sql($node,
	'TRUNCATE p7; ALTER TABLE parted DETACH PARTITION p8;
	 INSERT INTO parted VALUES (7), (202); INSERT INTO p8 VALUES (8)');
is( join(' ', grep { /^p(7|8|202)(_pkey)?$/ } split / /, kept($node)),
	'p202 p202_pkey p7 p7_pkey',
	'changes to partitions are followed');

# Some changes of a family send no message for the parent.
sql(
	$node, q{
	CREATE TABLE parent (i int);
	CREATE TABLE heir () INHERITS (parent);
	CREATE TABLE top (i int) PARTITION BY LIST (i);
	CREATE TABLE middle PARTITION OF top DEFAULT PARTITION BY LIST (i);
	CREATE TABLE leaf PARTITION OF middle DEFAULT;
	CREATE INDEX top_index ON top (i);
	INSERT INTO heir VALUES (1)});
keep($node, 'parent, top_index');
is(kept($node), 'heir leaf_i_idx', 'an index is followed through two levels');
sql($node, 'ALTER TABLE heir NO INHERIT parent');
is(kept($node), 'leaf_i_idx', 'a table that stops inheriting is let go');
sql($node, 'REINDEX INDEX CONCURRENTLY leaf_i_idx');
is(kept($node), 'leaf_i_idx', 'a new index takes the place of the old');
sql($node, 'ALTER TABLE middle DETACH PARTITION leaf');
is(kept($node), '', 'the index of a detached partition is let go');

done_testing();
