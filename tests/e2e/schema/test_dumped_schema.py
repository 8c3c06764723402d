"""A target made by `pg_dump --schema-only` has the source's foreign keys and triggers."""

import pytest

SHOP = """
    create type mood as enum ('calm', 'cross');
    create table customer (
        id int generated always as identity primary key, email text unique, mood mood,
        initial text generated always as (left(email, 1)) stored, touched int default 0);
    create table "order" (
        id serial primary key, customer int not null references customer on delete cascade,
        follows int references "order" on update cascade on delete set null);
    create table audit (what text); alter table audit replica identity full;
    create table visit (id int, customer int references customer, primary key (id))
        partition by hash (id);
    create table visit_0 partition of visit for values with (modulus 2, remainder 0);
    create table visit_1 partition of visit for values with (modulus 2, remainder 1);
    create function note() returns trigger language plpgsql as $$ begin
        insert into public.audit values (tg_op); new.touched = new.touched + 1; return new; end $$;
    create trigger note before insert or update on customer for each row execute function note();
    insert into customer (email, mood) values ('a@x', 'calm'), ('b@x', 'cross'), ('c@x', null);
    insert into "order" (customer, follows) values (1, 2), (2, 1), (3, null);
    insert into visit values (1, 1), (2, 2), (3, 1)"""


@pytest.mark.every_postgres
@pytest.mark.parametrize("strategy", ["auto", "staged"])
def test_target_cascades_and_triggers_do_not_fire_again(
    tailrace, source, postgres_target, strategy
):
    source.sql(SHOP)
    postgres_target.sql(source.dump_schema())
    for writes, options in (
        ("", []),
        (
            """update customer set email = null where id = 1;
               update customer set email = 'a@x' where id = 2;
               update customer set email = 'b@x', mood = 'cross' where id = 1;
               delete from customer where id = 3;
               update "order" set id = 20 where id = 2; update visit set id = id + 11""",
            [],
        ),
        ("update customer set mood = 'calm'", ["--recopy", "customer"]),
        ("truncate customer cascade; insert into customer (email) values ('d@x')", []),
    ):
        source.sql(writes)
        tailrace.sync_once(source, postgres_target, "--strategy", strategy, *options)
        source.assert_tables_equal(postgres_target)
