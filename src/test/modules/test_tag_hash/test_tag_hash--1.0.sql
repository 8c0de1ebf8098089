/* src/test/modules/test_tag_hash/test_tag_hash--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION test_tag_hash" to load this file. \quit

CREATE FUNCTION test_tag_hash(tablespace oid, database oid,
    relnumber oid, fork int, block bigint)
RETURNS bigint STRICT AS 'MODULE_PATHNAME' LANGUAGE C;
