# Copyright (c) 2026, the bufscale contributors

# The server says that it is bufscale, except where programs compare versions.

use strict;
use warnings FATAL => 'all';

use FindBin;
use lib $FindBin::RealBin;

use BufscaleTest;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('');

my $mark = sql($node, q{SELECT '(bufscale ' || bufscale_version() || ')'});

# psql has the strings as the build made them, with any extra version.
my $version = sql($node, '\echo :VERSION_NAME');
my $marked = sql($node, '\echo :VERSION');
$marked =~ s/^PostgreSQL \Q$version\E\K/ $mark/
  or die "unexpected version string: $marked";

is(sql($node, 'SELECT version()'), $marked, 'version() has the mark');
ok($node->log_contains(qr/starting \Q$marked\E$/m), 'so has the log');
command_like(
	[ 'postgres', '--version' ],
	qr/^\Qpostgres (PostgreSQL) $version $mark\E\n\z/,
	'so has --version');

command_like(
	[ 'postgres', '-V' ],
	qr/^\Qpostgres (PostgreSQL) $version\E\n\z/,
	'-V has none');
is(sql($node, 'SHOW server_version'), $version, 'nor has server_version');

done_testing();
