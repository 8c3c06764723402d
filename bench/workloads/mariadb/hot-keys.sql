-- About 500,000 updates of 5,000 rows.
-- goal: 3
create table orders (id bigint auto_increment primary key, customer_id int, status varchar(20),
  amount decimal(12, 2), placed_at datetime(6), note varchar(100));
create procedure place(n int)
  insert into orders (customer_id, status, amount, placed_at, note)
  select rand() * 100000, 'new', round(rand() * 10000, 2), sysdate(6), concat(md5(rand()), md5(seq))
  from seq_1_to_10000000 where seq <= n;
create function some_keys(n int, top bigint, step int) returns text no sql return (
  select group_concat(step * (1 + floor(rand() * top))) from seq_1_to_100 where seq <= n);
call place({500000});
-- changes
for i in 1..{5050} do
  set @paid = some_keys(100, {5000}, 100);
  execute immediate concat('update orders set status = ''paid'', amount = amount + 1 where id in (', @paid, ')');
end for
