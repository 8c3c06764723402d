create function stored(name) returns text return $1::text;
create table plain_types (pattern, spelling) as values
  ('integer', 'INT'), ('double precision', 'FLOAT'), ('bytea', 'VARBINARY(MAX)'),
  ('text', 'NVARCHAR(MAX)'), ('character varying(.+)', 'NVARCHAR\1'), ('uuid', 'UNIQUEIDENTIFIER'),
  ('numeric', 'DECIMAL(38,10)'), ('timestamp without time zone', 'DATETIME2(6)'),
  ('timestamp with time zone', 'DATETIMEOFFSET(6)');

-- catalog
create operator + (function = joined, leftarg = bpchar, rightarg = bpchar);
create function plus(text, text) returns text return $1 || $2;
create operator + (function = plus, leftarg = text, rightarg = text);
create function styled(anyelement, int) returns text language sql as 'select as_text($1)';
create function styled(bytea, int) returns text return hex($1);
create function from_utf16(bytea) returns text
  return unistr(regexp_replace(encode($1, 'hex'), '(..)(..)', '\\\2\1', 'g'));
create function from_ascii(bytea) returns text return encode($1, 'escape');
create cast (text as numeric) with inout as assignment;
create cast (text as date) with inout as assignment;
create cast (text as time) with inout as assignment;
create cast (text as timestamp) with inout as assignment;
create cast (text as timestamptz) with inout as assignment;
create cast (text as uuid) with inout as assignment;

create function serverproperty(text) returns text return 'stand-in:' || current_setting('port');
create function db_name_() returns text return current_database();
create function schema_name_() returns text return 'public';
create function object_id_(text) returns oid return to_regclass($1);
create function has_perms_by_name(text, text, text) returns int return 1;
create function type_name(bigint) returns text return (
  select name from (values (189, 'timestamp')) known (id, name) where id = $1);
create function type_name(text) returns text return $1;
create function collationproperty(text, text) returns int
  return case when $1 like '%UTF8' then 65001 else 1252 end;
create function ident_current(text) returns bigint return next_number($1::regclass) - 1;
create function applock_test(text, text, text, text) returns int return case
  when pg_try_advisory_lock(hashtext($2)) then pg_advisory_unlock(hashtext($2))::int else 0 end;

create procedure sp_rename(old text, new text, kind text = '') language plpgsql as $$
declare part text[] := parse_ident(old);
begin
  execute format('alter table %I.%I rename %s to %I', part[1], part[2],
    case when kind = 'COLUMN' then quote_ident(part[3]) else '' end, new);
end $$;

create schema sys;
create view sys.schemas as select sch as name, dense_rank() over (order by oid) as schema_id, oid
  from vendor.schemas;
create view sys.objects as
select r.oid as object_id, r.tab as name, s.schema_id, 0 as is_ms_shipped,
  case when is_view then 'V' else 'U' end as type
from relations r join sys.schemas s on s.name = r.sch;
create view sys.columns as
select oid as object_id, pos as column_id, col as name, lower(kind) as user_type_id,
  case kind when 'ROWVERSION' then 189::bigint else 0 end as system_type_id,
  coalesce(n1 * case when kind like 'N%CHAR' then 2 else 1 end, -1) as max_length, n1 as precision,
  case when kind like '%TIME%' then n1 else coalesce(n2, 0) end as scale,
  case when kind like '%CHAR' then coalesce(substring(rest from 'COLLATE (\w+)'), 'Latin1_General_CI_AS') end
    as collation_name,
  (not required)::int as is_nullable, has_default::int as default_object_id,
  computed::int as is_computed, 0 as generated_always_type, (numbered <> '')::int as is_identity,
  0 as is_masked
from vendor.columns;
create view sys.indexes as
select oid as object_id, index_id::bigint, item as name, is_unique::int, is_primary::int as is_primary_key,
  is_constraint::int as is_unique_constraint, is_partial::int as has_filter, 0 as is_disabled,
  (item like '%ignore_dup_key')::int as ignore_dup_key
from vendor.indexes;
create view sys.index_columns as
select oid as object_id, index_id::bigint, pos as key_ordinal, attnum as column_id from index_parts;
create view sys.foreign_keys as
select id as object_id, item as name, oid as parent_object_id, parent as referenced_object_id,
  on_delete::int as delete_referential_action, on_update::int as update_referential_action,
  0 as is_disabled
from constraints where kind = 'f';
create view sys.foreign_key_columns as
select id as constraint_object_id, pos as constraint_column_id, attnum as parent_column_id,
  parent_attnum as referenced_column_id
from constraint_parts;
create view sys.check_constraints as select oid as parent_object_id from constraints where kind = 'c';
create view sys.triggers as select oid as parent_id, 0 as is_disabled from vendor.triggers;
create view sys.security_policies as select oid as object_id, 1 as is_enabled from relations where hides;
create view sys.security_predicates as
select object_id, object_id as target_object_id, 0 as predicate_type from sys.security_policies;
create table sys.database_permissions (class int, major_id oid);
create view sys.databases as
select db_name_() as name, 'DISABLED' as delayed_durability_desc, 1 as snapshot_isolation_state;
