-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION stock_probe" to load this file. \quit

CREATE FUNCTION probe_lookup(relation regclass, block int) RETURNS int
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION probe_discard(relation regclass, block int) RETURNS bool
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION probe_pins(relation regclass, block int, exclusive bool) RETURNS int
AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION probe_procs(OUT pid int, OUT database oid) RETURNS SETOF record
AS 'MODULE_PATHNAME' LANGUAGE C;
