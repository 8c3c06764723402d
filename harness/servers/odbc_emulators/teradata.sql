create function stored(name) returns text return $1::text;
create table plain_types (pattern, spelling) as values
  ('double precision|real', 'FLOAT'), ('bytea', 'BLOB(1048576)'), ('numeric', 'NUMBER'),
  ('numeric(.+)', 'DECIMAL\1'), ('text', 'CLOB(1048544000) CHARACTER SET UNICODE'),
  ('character varying(.+)', 'VARCHAR\1 CHARACTER SET UNICODE'),
  ('timestamp without time zone', 'TIMESTAMP(6)'),
  ('timestamp with time zone', 'TIMESTAMP(6) WITH TIME ZONE');

-- catalog
create function bytes(bytea) returns int return length($1);
create function from_bytes(bytea, text) returns text return ltrim(hex($1), '0');
create function start_of(bpchar, int, int) returns bpchar
  return case when $1 is not null then substr(concat($1), $2, $3) end;
create function start_of(bytea, int, int) returns bytea return substr($1, $2, $3);

create schema dbc;
create view dbc.databasesv as select sch as databasename from schemas;
-- A table whose comment says so is a SET table.
create view dbc.tablesv as
select sch as databasename, tab as tablename, case when is_view then 'V' else 'T' end as tablekind,
  case when note = 'set' then 'N' else 'Y' end as checkopt
from relations;
create view dbc.columnsv as
select sch as databasename, tab as tablename, pos as columnid, col as columnname,
  (case kind when 'BYTEINT' then 'I1' when 'SMALLINT' then 'I2' when 'INTEGER' then 'I'
    when 'BIGINT' then 'I8' when 'FLOAT' then 'F' when 'DECIMAL' then 'D' when 'NUMBER' then 'N'
    when 'DATE' then 'DA' when 'TIME' then 'AT' when 'VARBYTE' then 'BV' when 'BLOB' then 'BO'
    when 'CHAR' then 'CF' when 'VARCHAR' then 'CV' when 'CLOB' then 'CO'
    when 'TIMESTAMP' then case when rest like '%ZONE' then 'SZ' else 'TS' end end)::char(2) as columntype,
  n1 * case when rest like '%UNICODE' then 2 else 1 end as columnlength,
  coalesce(n1, -128) as decimaltotaldigits,
  case when kind like 'TIME%' then n1 else coalesce(n2, -128) end as decimalfractionaldigits,
  case when rest like '%UNICODE' then 2 else 1 end as chartype,
  case when required then 'N' else 'Y' end as nullable,
  case when has_default then 'some' end as defaultvalue,
  case numbered when 'a' then 'GA' when 'd' then 'GD' end as idcoltype,
  (select 1 from relations r where r.sch = columns.sch and r.tab = columns.tab and r.hides) as constraintid
from columns;
create view dbc.indicesv as
select sch as databasename, tab as tablename, index_id as indexnumber, pos as columnposition,
  col as columnname, case when is_primary then 'K' else 'S' end as indextype,
  case when is_unique then 'Y' else 'N' end as uniqueflag
from index_parts;
create view dbc.all_ri_childrenv as
select c.sch as childdb, c.tab as childtable, c.id as indexid, c.col as childkeycolumn,
  p.sch as parentdb, p.tab as parenttable, column_at(parent, parent_attnum) as parentkeycolumn
from constraint_parts c join relations p on p.oid = c.parent;
create view dbc.triggersv as
select sch as subjecttabledatabasename, tab as tablename, 'Y' as enabledflag from triggers;
