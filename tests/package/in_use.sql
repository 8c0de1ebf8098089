-- What a cluster in real use takes from the distribution's packages.
CREATE EXTENSION pg_cron;
CREATE EXTENSION pg_stat_statements;
CREATE EXTENSION plperl;
CREATE EXTENSION plpython3u;
CREATE EXTENSION pltcl;
CREATE FUNCTION in_perl() RETURNS text LANGUAGE plperl AS 'return "perl"';
CREATE FUNCTION in_python() RETURNS text LANGUAGE plpython3u AS 'import ssl; return "python"';
CREATE FUNCTION in_tcl() RETURNS text LANGUAGE pltcl AS 'return tcl';
CREATE TEXT SEARCH DICTIONARY hunspell (TEMPLATE = ispell, DictFile = en_us, AffFile = en_us);
CREATE TABLE words (libc text COLLATE "en_US" UNIQUE, icu text COLLATE "de-x-icu" UNIQUE);
INSERT INTO words VALUES ('a', 'a'), ('B', 'B');
SELECT pg_create_logical_replication_slot('changes', 'wal2json');
INSERT INTO words VALUES ('c', 'c');
CREATE DATABASE "odd = 'name'";
