-- The views that every vendor's catalog is built on. The vendor's file must define the function
-- `stored` and the table `plain_types` before `-- catalog`.
create function hex(bytea) returns text return upper(encode($1, 'hex'));

create view relations as
select c.oid, stored(n.nspname) as sch, stored(c.relname) as tab, c.relkind = 'v' as is_view,
  c.relrowsecurity as hides, obj_description(c.oid, 'pg_class') as note
from pg_class c join pg_namespace n on n.oid = c.relnamespace
where c.relkind in ('r', 'v') and c.oid >= 16384 and c.relpersistence = 'p'
  and n.nspname not in ('vendor', 'sys', 'qsys2', 'sysibm', 'dbc');

create view schemas as
select oid, stored(nspname) as sch, obj_description(oid, 'pg_namespace') as note from pg_namespace
where nspname !~ '^(pg_|information_schema|vendor|sys|qsys2|dbc)';

-- A column created with PostgreSQL's own SQL gets the vendor's nearest type.
create function spelled(relation oid, number int, plain text) returns text language plpgsql stable as $$
begin
  return coalesce(col_description(relation, number), (
    select regexp_replace(plain, '^(?:' || pattern || ')$', spelling) from plain_types
    where plain ~ ('^(?:' || pattern || ')$')), upper(plain));
end $$;

create function typed(spelling text, out kind text, out n1 bigint, out n2 int, out rest text)
returns setof record rows 1 language plpgsql immutable as $$
declare part text[] := regexp_match(spelling, '^(\w+)(?:\((\d*)[A-Z ]*,?(-?\d*)\))?(.*)');
begin
  return query select part[1], nullif(part[2], '')::bigint, nullif(part[3], '')::int, spelling;
end $$;

create view columns as
select r.oid, r.sch, r.tab, a.attnum as pos, stored(a.attname) as col, a.attnotnull as required,
  a.atthasdef as has_default, a.attgenerated <> '' as computed, a.attidentity as numbered,
  a.attname, t.*
from relations r join pg_attribute a on a.attrelid = r.oid and a.attnum > 0 and not a.attisdropped,
  typed(spelled(r.oid, a.attnum, format_type(a.atttypid, a.atttypmod))) t;

create function column_at(oid, int) returns text language plpgsql stable as $$
begin return (select stored(attname) from pg_attribute where attrelid = $1 and attnum = $2); end $$;

create view indexes as
select r.oid, r.sch, r.tab, i.indexrelid as index_id, stored(c.relname) as item, i.indkey,
  i.indisunique as is_unique, i.indisprimary as is_primary, i.indpred is not null as is_partial,
  exists (select from pg_constraint k where k.conindid = i.indexrelid and k.contype in ('p', 'u'))
    as is_constraint
from relations r join pg_index i on i.indrelid = r.oid join pg_class c on c.oid = i.indexrelid;

create view index_parts as
select i.*, k.pos, k.attnum, column_at(i.oid, k.attnum) as col
from indexes i, unnest(i.indkey::int2[]) with ordinality k (attnum, pos);

create view constraints as
select r.oid, r.sch, r.tab, k.oid as id, k.oid::text as item, k.contype as kind, k.confrelid as parent,
  k.condeferrable as defers, k.confdeltype not in ('a', 'r') as on_delete,
  k.confupdtype not in ('a', 'r') as on_update, k.conkey, k.confkey,
  (select min(p.oid)::text from pg_constraint p
   where p.conindid = k.conindid and p.contype in ('p', 'u')) as parent_item
from relations r join pg_constraint k on k.conrelid = r.oid where k.contype in ('p', 'u', 'f', 'c');

create view constraint_parts as
select c.*, k.pos, k.attnum, c.confkey[k.pos] as parent_attnum, column_at(c.oid, k.attnum) as col
from constraints c, unnest(c.conkey) with ordinality k (attnum, pos);

create view triggers as
select r.oid, r.sch, r.tab from relations r join pg_trigger g on g.tgrelid = r.oid
where not g.tgisinternal;

create function counter(relation text) returns text return (
  select pg_get_serial_sequence(relation, attname) from pg_attribute
  where attrelid = relation::regclass and attidentity <> '' limit 1);

create function next_number(relation oid) returns bigint language plpgsql as $$
declare
  sequence text := counter(relation::regclass::text);
  number bigint;
begin
  if sequence is null then return null; end if;
  execute 'select last_value + is_called::int from ' || sequence into number;
  return number;
end $$;

-- PostgreSQL's built-in operator would strip trailing spaces.
create function joined(bpchar, bpchar) returns bpchar strict return concat($1, $2);
create operator || (function = joined, leftarg = bpchar, rightarg = bpchar);

create function as_text(anyelement, text = '') returns text language sql as $$
  select case when pg_typeof($1) = 'timestamptz'::regtype then $1::text || ':00' else $1::text end $$;
