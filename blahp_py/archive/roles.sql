-- The archive's database and its two roles. Run it with psql, as PostgreSQL's superuser. It may be run again.
-- The roles can log in once they have passwords: \password blahp_writer
\set ON_ERROR_STOP on

SELECT format('CREATE ROLE %I LOGIN', name) FROM unnest(ARRAY['blahp_writer', 'blahp_reader']) AS name
    WHERE name NOT IN (SELECT rolname FROM pg_roles) \gexec
SELECT 'CREATE DATABASE blahp OWNER blahp_writer ENCODING UTF8 LOCALE "C" TEMPLATE template0'
    WHERE 'blahp' NOT IN (SELECT datname FROM pg_database) \gexec

\connect blahp
REVOKE ALL ON DATABASE blahp FROM PUBLIC;
REVOKE ALL ON SCHEMA public FROM PUBLIC;
GRANT ALL ON SCHEMA public TO blahp_writer;

GRANT CONNECT ON DATABASE blahp TO blahp_reader;
GRANT USAGE ON SCHEMA public TO blahp_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA public TO blahp_reader;
ALTER DEFAULT PRIVILEGES FOR ROLE blahp_writer IN SCHEMA public GRANT SELECT ON TABLES TO blahp_reader;
