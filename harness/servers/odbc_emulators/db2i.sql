create function stored(name) returns text return case
  when $1 ~ '^[a-z0-9_]+$' then upper($1) when $1 ~ '^[A-Z0-9_]+$' then lower($1) else $1::text end;
create table plain_types (pattern, spelling) as values
  ('double precision', 'DOUBLE'), ('bytea', 'BLOB(1048576)'), ('numeric', 'DECFLOAT(34)'),
  ('text', 'CLOB(67108864) CCSID 1208'), ('character varying(.+)', 'VARCHAR\1 CCSID 1208'),
  ('timestamp with(out)? time zone', 'TIMESTAMP(6)');

-- catalog
create function as_hex(bytea) returns text return hex($1);
create function hash_sha256(bpchar) returns bytea return sha256(convert_to(($1 || '.')::text, 'UTF8'));
create function hash_sha256(bytea) returns bytea return sha256($1);
create function varchar_format(timestamp, text) returns text return $1::text;

create schema sysibm;
create view sysibm.sysdummy1 as select 'Y' as ibmreqd;
create schema qsys2;
create view qsys2.sysschemas as select sch as schema_name, sch as system_schema_name from schemas;
create view qsys2.systables as
select sch as table_schema, tab as table_name, sch as system_table_schema, tab as system_table_name,
  case when is_view then 'V' when note = 'two members' then 'P' else 'T' end as table_type, 'D' as file_type, 'N' as system_table
from relations;
-- A table or a schema whose comment says so has no journal.
create function qsys2.object_statistics(library text, kind text, name text)
returns table (objname text, journaled text) language sql stable as $$
  select tab, case when note = 'not journaled' then 'NO' else 'YES' end from relations
  where kind = '*FILE' and (sch, tab) = (library, name)
  union all select 'QSQJRN', null from schemas where kind = '*JRN' and sch = library and note is distinct from 'not journaled' $$;
create view qsys2.syscolumns as
select sch as table_schema, tab as table_name, pos as ordinal_position, col as column_name,
  case kind when 'VARBINARY' then 'VARBIN' when 'TIMESTAMP' then 'TIMESTMP' when 'REAL' then 'FLOAT'
    when 'DOUBLE' then 'FLOAT' else kind end as data_type,
  case when kind = 'DECFLOAT' then n1 / 17 * 4 + 8 when kind = 'REAL' then 4 else coalesce(n1, 8) end as length,
  n1 as datetime_precision, coalesce(n2, 0) as numeric_scale,
  coalesce(substring(rest from 'CCSID (\d+)'), '37')::int as ccsid,
  case when required then 'N' else 'Y' end as is_nullable,
  case when computed then 'E' when has_default or not required then 'Y' else 'N' end as has_default,
  case numbered when 'a' then 'ALWAYS' when 'd' then 'BY DEFAULT' end as identity_generation
from columns;
create view qsys2.syscst as
select sch as table_schema, tab as table_name, sch as constraint_schema, item as constraint_name,
  case kind when 'p' then 'PRIMARY KEY' when 'u' then 'UNIQUE' end as constraint_type
from constraints;
create view qsys2.syskeycst as
select sch as table_schema, tab as table_name, sch as constraint_schema, item as constraint_name,
  pos as ordinal_position, col as column_name
from constraint_parts;
create view qsys2.sysrefcst as
select sch as constraint_schema, item as constraint_name, parent_item as unique_constraint_name,
  (select sch from relations where oid = parent) as unique_constraint_schema,
  case when on_delete then 'CASCADE' else 'NO ACTION' end as delete_rule
from constraints where kind = 'f';
create view qsys2.sysindexes as
select sch as table_schema, tab as table_name, sch as index_schema, item as index_name,
  case when is_unique then 'U' else 'D' end as is_unique,
  case when is_partial then 'Y' else 'N' end as index_has_search_condition
from indexes where not is_constraint;
create view qsys2.syskeys as
select sch as index_schema, item as index_name, pos as ordinal_position, col as column_name
from index_parts;
create view qsys2.systriggers as
select sch as event_object_schema, tab as event_object_table, 'Y' as enabled from triggers;
create view qsys2.syscontrols as
select sch as table_schema, tab as table_name, 'Y' as enable from relations where hides;
create view qsys2.syspartitionstat as
select sch as table_schema, tab as table_name, next_number(oid) as next_identity_value
from relations, generate_series(1, case when note = 'two members' then 2 else 1 end);
create table qsys2.sysviewdep (object_schema text, object_name text);
