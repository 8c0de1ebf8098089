# Copyright (c) 2026, the bufscale contributors

# How bufscale.keep_relations is read, and which of its values counts.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleKeepTest;
use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_keep_node();
my $long = 'x' x 63;

sql($node, 'CREATE SCHEMA app; CREATE SCHEMA "My Schema"');
sql($node, join '',
	map { "CREATE TABLE $_ AS SELECT 1 AS i;" }
	  qw(a b c app.a "A" "a.b" "q""q" "it's" t$1),
	'"a,b"', $long, '"My Schema"." T "');
sql($node, 'CREATE VIEW v AS SELECT 1');

# Names

foreach my $case (
	[ 'a', 'a' ],
	[ 'A', 'a' ],
	[ '"A"', '"A"' ],
	[ " \ta ,\r\n B,a\n", 'a b' ],
	[ 'APP . a', 'app.a' ],
	[ 'postgres.app.a, template1.public.b', 'app.a' ],
	[ '"a,b","a.b"', '"a,b" "a.b"' ],
	[ q{"q""q", "it's", T$1}, q{"it's" "q""q" "t$1"} ],
	[ '"My Schema"." T "', '"My Schema"." T "' ],
	[ "${long}yz", $long ],
	[ qq{"${long}yz"}, $long ],
	[ 'pg_am', 'pg_am' ],
	[ ' ', '' ])
{
	my ($value, $expected) = @$case;
	my $shown = $value =~ s/\s+/ /gr;

	is(keep($node, $value), '', "'$shown' is accepted");
	is(kept($node) =~ s/ pg_am_\w+//gr, $expected, 'and understood');
}

keep($node, 'a');
like(keep($node, 'a,'), qr/ERROR:  invalid value/, 'bad syntax is refused');
foreach my $command ('SET', 'ALTER SYSTEM SET')
{
	like(
		($node->psql('postgres', "$command bufscale.keep_relations = 'a b'"))
		[2],
		qr/ERROR:  invalid value/,
		"$command refuses bad syntax");
}
is(kept($node), 'a', 'a refused value changes nothing');

# Names that lead nowhere

my $offset = -s $node->logfile;
my $notices = keep($node, 'nope, no.where, no.such.db, v, pg_database, b');
foreach my $case (
	[ 'nope', 'does not exist' ],
	[ 'no.where', 'does not exist' ],
	[ 'no.such.db', 'does not exist' ],
	[ 'v', 'has no storage' ],
	[ 'pg_database', 'is a shared catalog' ])
{
	my $message =
	  qr/"bufscale.keep_relations" ignores $case->[0] in database "postgres": relation $case->[1]/;

	like($notices, qr/NOTICE:  $message/, "$case->[0] draws a notice");
	is(($node->psql('postgres', 'SELECT 1'))[2], '', 'other clients get none');
	is( scalar(
			() = slurp_file($node->logfile, $offset) =~ /WARNING:  $message/g),
		1,
		'and it is logged once');
}
is(kept($node), 'b', 'the other names count');

# The search path is the database's or the server's, never the session's.

keep($node, 'a');
is( sql($node, 'SET search_path = app, public; ANALYZE public.a; RESET ALL;
				SELECT util.kept()'),
	'a',
	'the path of a session does not count');
set_on_server($node, 'search_path', 'app, public');
becomes(sub { sql($node, 'SET search_path = public; SELECT util.kept()') },
	'app.a', 'that of the server does');
sql($node, 'ALTER DATABASE postgres SET search_path = "$user", public');
is(kept($node), 'a', 'unless the database has its own');

# Whose value counts

like(
	(   $node->psql(
			'postgres', "SET bufscale.keep_relations = 'b'; ANALYZE a;"))[2],
	qr/NOTICE: .* has no effect when set for a session/,
	'SET draws a notice');
is( sql(
		$node,
		"SET bufscale.keep_relations = 'b'; VACUUM FULL a; SELECT util.kept()"),
	'a',
	'and does not count');
{
	local $ENV{PGOPTIONS} = '-c bufscale.keep_relations=b';
	is(kept($node), 'a', 'nor does an option of the client');
}
foreach my $role ('CURRENT_USER', 'CURRENT_USER IN DATABASE postgres', 'ALL')
{
	like(
		(   $node->psql(
				'postgres',
				"ALTER ROLE $role SET bufscale.keep_relations = 'b'"))[2],
		qr/NOTICE: .* has no effect/,
		"ALTER ROLE $role draws a notice");
	is(kept($node), 'a', 'and does not count');
}
$node->restart;
is(kept($node), 'a', 'the value of the database survives a restart');
sql($node, "ALTER ROLE $_ RESET ALL")
  foreach ('CURRENT_USER', 'CURRENT_USER IN DATABASE postgres', 'ALL');

sql($node, 'CREATE ROLE owner; ALTER DATABASE postgres OWNER TO owner');
like(
	(   $node->psql(
			'postgres', "SET ROLE owner;
			ALTER DATABASE postgres SET bufscale.keep_relations = 'b'"))[2],
	qr/permission denied to set parameter/,
	'owning the database is not enough to set it');

is( sql(
		$node, "BEGIN; ALTER DATABASE postgres SET bufscale.keep_relations = 'b';
		ROLLBACK; SELECT util.kept()"),
	'a',
	'a value that is rolled back does not count');

keep($node, '');
my $old = $node->background_psql('postgres');
keep($node, 'c');
$old->query_safe('VACUUM FULL c');
is($old->query_safe('SELECT util.kept()'),
	'c', 'a session that is older than the value goes by it');
$old->quit;

# Two databases, with the same file numbers

$node->safe_psql('template1', 'CREATE DATABASE two TEMPLATE postgres');

sub kept_in_two
{
	return $node->safe_psql('two',
		'SET search_path = public; SELECT util.kept()');
}

is(kept_in_two(), '', 'the value of one database does not reach another');
set_on_server($node, 'bufscale.keep_relations', 'b, public.a');
becomes(\&kept_in_two, 'a b', 'that of the server does');
is(kept($node), 'c', 'but yields to that of a database');

# From here on, the second database has no session unless we say so.
is(kept_count($node), 3, 'the count covers both');
set_on_server($node, 'bufscale.keep_relations', 'b');
becomes(sub { kept_count($node) },
	2, 'a reload lets go of a table in an idle database');
sql($node, "ALTER DATABASE two SET bufscale.keep_relations = 'c'");
is(kept_count($node), 1, 'so does ALTER DATABASE');
is(kept_in_two(), 'c', 'whose names count from the next session');
sql($node, 'DROP DATABASE two');
is(kept_count($node), 1, 'and DROP DATABASE');
sql($node, 'ALTER DATABASE postgres RESET bufscale.keep_relations');
is(kept($node), 'b', 'RESET returns to the value of the server');
is_consistent($node, 'after all that');

# pg_dump writes one plain string, as it does for a setting that it does not
# know, and a server without bufscale stores the same.

my $value = q{"My Schema"." T ", "it's",B};
my $stored = q{SELECT s FROM pg_db_role_setting, unnest(setconfig) s
			   WHERE s LIKE '%.keep_relations=%' ORDER BY s};

keep($node, $value);
sql($node, "ALTER DATABASE postgres SET stock.keep_relations = \$\$$value\$\$");
is( sql($node, $stored),
	"bufscale.keep_relations=$value\nstock.keep_relations=$value",
	'the value is stored like that of an unknown setting');

my ($dump) = run_command(
	[ 'pg_dump', '--create', '--schema-only', $node->connstr('postgres') ]);
sql($node, 'ALTER DATABASE postgres RESET ALL');
sql($node, join "\n", $dump =~ /^(ALTER DATABASE postgres SET .*)$/mg);
is( sql($node, $stored),
	"bufscale.keep_relations=$value\nstock.keep_relations=$value",
	'and survives a dump');
is(kept($node), q{"My Schema"." T " "it's" b}, 'with its meaning');

# Such a server checks nothing, and leaves the name as it was typed.
sql($node,
	q{UPDATE pg_db_role_setting SET setconfig = '{BufScale.Keep_Relations=c}'});
is(kept($node), 'c', 'the name of the setting may be in any case');
sql($node,
	q{UPDATE pg_db_role_setting SET setconfig = '{bufscale.keep_relations=c;}'}
);
is(kept($node), 'b', 'a stored value with bad syntax is ignored');

done_testing();
