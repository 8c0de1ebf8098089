-- A database with everything that could lead a copy back to the original. :publisher is the socket
-- directory of another server, and :space an empty directory.
CREATE ROLE owner LOGIN PASSWORD 'hunter2';
CREATE ROLE "Read Only";
CREATE TABLESPACE fast OWNER owner LOCATION :'space';
CREATE DATABASE "my shop" OWNER owner;
ALTER DATABASE "my shop" SET search_path = sales, public;
CREATE DATABASE other;
\connect other
CREATE TABLE elsewhere ();
\connect "my shop"
CREATE EXTENSION pg_trgm SCHEMA public;
CREATE EXTENSION postgres_fdw SCHEMA public;
CREATE EXTENSION dblink SCHEMA public;
CREATE SCHEMA sales AUTHORIZATION owner;
CREATE TABLE customers (id int PRIMARY KEY, email text UNIQUE, note text) TABLESPACE fast;
INSERT INTO customers SELECT n, 'secret' || n || '@example.org' FROM generate_series(1, 2000) n;
UPDATE customers SET note = E'x;\nGRANT ALL;\n\\connect other\n-- $$ ''\n\\.\n' WHERE id = 1;
CREATE INDEX ON customers USING gin (email gin_trgm_ops) TABLESPACE fast;
CREATE TABLE orders (id serial PRIMARY KEY, customer int REFERENCES customers);
ALTER TABLE customers OWNER TO owner;
GRANT SELECT ON customers TO "Read Only";
ALTER DEFAULT PRIVILEGES FOR ROLE owner GRANT SELECT ON TABLES TO "Read Only";
CREATE POLICY mine ON customers TO "Read Only" USING (id = 1);
CREATE FUNCTION buy(who int) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
IF who < 0 THEN
GRANT ALL ON orders TO owner;
END IF;
INSERT INTO orders (customer) VALUES (who);
END $$;
CREATE FUNCTION total() RETURNS bigint BEGIN ATOMIC SELECT 1; SELECT count(*) FROM orders; END;

CREATE SERVER publisher FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'publisher', dbname 'postgres');
CREATE USER MAPPING FOR PUBLIC SERVER publisher OPTIONS (user 'postgres', password 'hunter2');
CREATE TABLE sharded (id int) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE remote PARTITION OF sharded DEFAULT SERVER publisher OPTIONS (schema_name 'public', table_name 'feed');
CREATE MATERIALIZED VIEW cached AS SELECT * FROM remote;
\set conninfo 'host=' :publisher ' user=postgres dbname=postgres'
CREATE MATERIALIZED VIEW linked AS SELECT * FROM dblink(:'conninfo', 'SELECT 1') one (id int);
CREATE TABLE public.feed (id int);
CREATE SUBSCRIPTION feed CONNECTION :'conninfo' PUBLICATION feed WITH (copy_data = false);
SELECT format('CREATE FUNCTION greet() RETURNS event_trigger LANGUAGE plpgsql AS %L',
              format('BEGIN PERFORM public.dblink_exec(%L, %L); END', :'conninfo', 'SET jit = off')) \gexec
CREATE EVENT TRIGGER greet ON login EXECUTE FUNCTION greet();
SELECT pg_create_physical_replication_slot('standby', true);
