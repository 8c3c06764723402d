SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public._tailrace_pipelines (
    name text NOT NULL,
    format_version integer NOT NULL,
    revision bigint NOT NULL,
    definition text NOT NULL,
    checkpoint text NOT NULL
);
CREATE TABLE public._tailrace_rejects (
    pipeline text NOT NULL,
    id bigint NOT NULL,
    source_id text NOT NULL,
    source_table text NOT NULL,
    operation text NOT NULL,
    row_key text,
    column_name text,
    error text NOT NULL,
    old_row text,
    new_row text,
    rejected_at bigint NOT NULL
);
CREATE TABLE public._tailrace_tables (
    pipeline text NOT NULL,
    source_id text NOT NULL,
    target_schema text NOT NULL,
    target_table text NOT NULL,
    state text NOT NULL
);
CREATE TABLE public.orders (
    id integer NOT NULL,
    amount numeric(9,2),
    placed timestamp with time zone,
    note text
);
CREATE TABLE public.people (
    id integer NOT NULL,
    age integer,
    CONSTRAINT adult CHECK ((age > 17))
);
CREATE TABLE public.visits (
    page text,
    token bytea
);
INSERT INTO public._tailrace_pipelines VALUES ('default', 4, 7, '{"id":"e457ebbe161f50eb","source_identity":"lake d8f0d107f7668aa0","source":"lake/","selection":{"tables":null,"exclude":null,"schemas":{},"columns":{},"exclude_columns":{},"publication":null,"keys":{},"marks_deletes":{},"loaded_at":{},"raw_text":{}}}', '{"position":{"lake":"4"},"pending":null,"as_of":1798677482526580,"written_at":1798677482555211,"changes":4,"version":11,"rejects":2}');
INSERT INTO public._tailrace_rejects VALUES ('default', 1, 'people', 'public.people', 'insert', 'id=2', NULL, 'the target says: new row for relation "people" violates check constraint "adult". Failing row contains (2, 9). (SQLSTATE 23514)', NULL, '{"id":"2","age":"9"}', 1798677482550665);
INSERT INTO public._tailrace_rejects VALUES ('default', 2, 'people', 'public.people', 'update', 'id=1', NULL, 'the target says: new row for relation "people" violates check constraint "adult". Failing row contains (1, 10). (SQLSTATE 23514)', NULL, '{"id":"1","age":"10"}', 1798677482550703);
INSERT INTO public._tailrace_tables VALUES ('default', 'orders', 'public', 'orders', '{"schema":{"id":"orders","name":{"schema":"public","table":"orders"},"columns":[{"id":73111299,"name":"id","type":{"kind":"integer","size":32,"scale":0,"shape":"","element":null,"engine":"postgres","native":"integer","portable":true},"nullable":false,"identity":"none","expression":"","computed_from":[],"locale":"","encoding":"","labels":[]},{"id":1082785599,"name":"amount","type":{"kind":"decimal","size":9,"scale":2,"shape":"","element":null,"engine":"postgres","native":"numeric(9,2)","portable":true},"nullable":true,"identity":"none","expression":"","computed_from":[],"locale":"","encoding":"","labels":[]},{"id":161321816,"name":"placed","type":{"kind":"timestamptz","size":0,"scale":6,"shape":"","element":null,"engine":"postgres","native":"timestamp with time zone","portable":true},"nullable":true,"identity":"none","expression":"","computed_from":[],"locale":"","encoding":"","labels":[]},{"id":503086557,"name":"note","type":{"kind":"text","size":0,"scale":0,"shape":"","element":null,"engine":"postgres","native":"text","portable":true},"nullable":true,"identity":"none","expression":"","computed_from":[],"locale":"","encoding":"","labels":[]}],"computed":[],"key":[0],"primary_key":[0],"primary_key_deferrable":false,"storage":"1","treatment":{"marks_deletes":false,"loaded_at":false,"raw_text":false,"any_bytes":false},"left_out":{},"past":{"until":{},"names":[],"forms":{},"dropped":[],"fills":""}},"target":{"schema":"public","table":"orders"},"phase":"following","fill":"add","created":true,"since":{"lake":"3"},"rows_copied":3,"set_aside":"","queue":"","draft":{"since":{},"mark":"","in_place":false,"version":0},"other_shape":null}');
INSERT INTO public._tailrace_tables VALUES ('default', 'people', 'public', 'people', '{"schema":{"id":"people","name":{"schema":"public","table":"people"},"columns":[{"id":73111299,"name":"id","type":{"kind":"integer","size":32,"scale":0,"shape":"","element":null,"engine":"postgres","native":"integer","portable":true},"nullable":false,"identity":"none","expression":"","computed_from":[],"locale":"","encoding":"","labels":[]},{"id":1938479628,"name":"age","type":{"kind":"integer","size":32,"scale":0,"shape":"","element":null,"engine":"postgres","native":"integer","portable":true},"nullable":true,"identity":"none","expression":"","computed_from":[],"locale":"","encoding":"","labels":[]}],"computed":[],"key":[0],"primary_key":[0],"primary_key_deferrable":false,"storage":"1","treatment":{"marks_deletes":false,"loaded_at":false,"raw_text":false,"any_bytes":false},"left_out":{},"past":{"until":{},"names":[],"forms":{},"dropped":[],"fills":""}},"target":{"schema":"public","table":"people"},"phase":"following","fill":"add","created":false,"since":{"lake":"3"},"rows_copied":1,"set_aside":"","queue":"","draft":{"since":{},"mark":"","in_place":false,"version":0},"other_shape":null}');
INSERT INTO public._tailrace_tables VALUES ('default', 'visits', 'public', 'visits', '{"schema":{"id":"visits","name":{"schema":"public","table":"visits"},"columns":[{"id":29725958,"name":"page","type":{"kind":"text","size":0,"scale":0,"shape":"","element":null,"engine":"postgres","native":"text","portable":true},"nullable":true,"identity":"none","expression":"","computed_from":[],"locale":"","encoding":"","labels":[]},{"id":325212350,"name":"token","type":{"kind":"bytes","size":0,"scale":0,"shape":"","element":null,"engine":"postgres","native":"bytea","portable":true},"nullable":true,"identity":"none","expression":"","computed_from":[],"locale":"","encoding":"","labels":[]}],"computed":[],"key":[],"primary_key":[],"primary_key_deferrable":false,"storage":"1","treatment":{"marks_deletes":false,"loaded_at":false,"raw_text":false,"any_bytes":false},"left_out":{},"past":{"until":{},"names":[],"forms":{},"dropped":[],"fills":""}},"target":{"schema":"public","table":"visits"},"phase":"following","fill":"add","created":true,"since":{"lake":"3"},"rows_copied":3,"set_aside":"","queue":"","draft":{"since":{},"mark":"","in_place":false,"version":0},"other_shape":null}');
INSERT INTO public.orders VALUES (2, NULL, 'infinity', 'é');
INSERT INTO public.orders VALUES (3, 3.00, NULL, '');
INSERT INTO public.orders VALUES (1, 2.00, '2024-02-29 12:00:00.25+00', 'longlonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglonglong');
INSERT INTO public.people VALUES (1, 30);
INSERT INTO public.people VALUES (3, 40);
INSERT INTO public.visits VALUES ('a', '\x00ff');
INSERT INTO public.visits VALUES ('a', '\x00ff');
INSERT INTO public.visits VALUES (NULL, NULL);
ALTER TABLE ONLY public._tailrace_pipelines
    ADD CONSTRAINT _tailrace_pipelines_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public._tailrace_rejects
    ADD CONSTRAINT _tailrace_rejects_pkey PRIMARY KEY (pipeline, id);
ALTER TABLE ONLY public._tailrace_tables
    ADD CONSTRAINT _tailrace_tables_pkey PRIMARY KEY (pipeline, source_id);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.people
    ADD CONSTRAINT people_pkey PRIMARY KEY (id);
