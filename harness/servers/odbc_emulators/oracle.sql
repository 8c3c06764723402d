create function stored(name) returns text return case
  when $1 ~ '^[a-z0-9_]+$' then upper($1) when $1 ~ '^[A-Z0-9_]+$' then lower($1) else $1::text end;
create table plain_types (pattern, spelling) as values
  ('smallint', 'NUMBER(5,0)'), ('integer', 'NUMBER(10,0)'), ('bigint', 'NUMBER(19,0)'),
  ('numeric(.*)', 'NUMBER\1'), ('real', 'BINARY_FLOAT'), ('double precision', 'BINARY_DOUBLE'),
  ('bytea', 'BLOB'), ('text', 'CLOB'), ('character varying\((.+)\)', 'VARCHAR2(\1 CHAR)'),
  ('timestamp without time zone', 'TIMESTAMP(6)'),
  ('timestamp with time zone', 'TIMESTAMP(6) WITH TIME ZONE');

-- catalog
create function rawtohex(bytea) returns text return hex($1);
create function asciistr(text) returns text return $1;
create function lob_start(text, int, int) returns text return substr($1, $3, $2);
create function lob_start(bytea, int, int) returns bytea return substr($1, $3, $2);
-- Oracle prints no zero before the decimal point.
create function as_text(numeric, text) returns text
  return regexp_replace(trim_scale($1)::text, '^(-?)0\.', '\1.');
create function sys_context(text, text) returns text return case $2
  when 'CURRENT_SCHEMA' then 'PUBLIC' when 'SERVER_HOST' then current_setting('port')
  else current_database() end;

create view dual as select 'X' as dummy;
create table nls_database_parameters (parameter, value) as values ('NLS_CHARACTERSET', 'AL32UTF8');
create view all_users as select sch as username, 'N' as oracle_maintained from schemas;
create view all_objects as
select sch as owner, tab as object_name, case when is_view then 'VIEW' else 'TABLE' end as object_type,
  'N' as secondary, 'N' as generated
from relations;
create view all_tab_cols as
select sch as owner, tab as table_name, pos as internal_column_id, col as column_name,
  case when kind = 'TIMESTAMP' then rest else kind end as data_type, n1 as char_length,
  n1 as data_length, case when rest like '%CHAR)' or kind like 'N%CHAR%' then 'C' else 'B' end as char_used,
  n1 as data_precision, case when kind = 'NUMBER' and n1 > 0 then coalesce(n2, 0) end as data_scale,
  case when required then 'N' else 'Y' end as nullable, nullif(has_default::int, 0) as default_length,
  case when computed then 'YES' else 'NO' end as virtual_column, 'YES' as user_generated,
  'NO' as default_on_null
from columns;
create view all_tab_identity_cols as
select r.sch as owner, r.tab as table_name, stored(attname) as column_name, r.oid as sequence_name,
  case attidentity when 'a' then 'ALWAYS' else 'BY DEFAULT' end as generation_type
from relations r join pg_attribute on attrelid = r.oid where attidentity <> '';
create view all_sequences as
select sch as sequence_owner, oid as sequence_name, next_number(oid) as last_number, 20 as cache_size
from relations;
create view all_constraints as
select c.sch as owner, c.tab as table_name, item as constraint_name,
  case kind when 'f' then 'R' else upper(kind) end as constraint_type, 'ENABLED' as status,
  case when defers then 'DEFERRABLE' else 'NOT DEFERRABLE' end as deferrable,
  case when on_delete then 'CASCADE' else 'NO ACTION' end as delete_rule,
  (select sch from relations where oid = parent) as r_owner, parent_item as r_constraint_name
from constraints c;
create view all_cons_columns as
select sch as owner, tab as table_name, item as constraint_name, pos as position, col as column_name
from constraint_parts;
create view all_indexes as
select sch as owner, sch as table_owner, tab as table_name, item as index_name,
  case when is_constraint then 'Y' else 'N' end as generated,
  case when is_unique then 'UNIQUE' else 'NONUNIQUE' end as uniqueness
from indexes;
create view all_ind_columns as
select sch as index_owner, item as index_name, pos as column_position, col as column_name
from index_parts;
create view all_triggers as select sch as table_owner, tab as table_name, 'ENABLED' as status from triggers;
create view all_policies as
select sch as object_owner, tab as object_name, 'YES' as enable, 'YES' as sel from relations where hides;
create table all_tab_privs (table_schema text, table_name text);
