/* src/test/modules/test_page_checksum/test_page_checksum--1.0.sql */

-- complain if script is sourced in psql, rather than via CREATE EXTENSION
\echo Use "CREATE EXTENSION test_page_checksum" to load this file. \quit

CREATE FUNCTION test_page_checksum(seed int, OUT fast int, OUT plain int)
STRICT AS 'MODULE_PATHNAME' LANGUAGE C;
