insert into unreadable_orders (merchant, order_key)
select * from unnest($1::text[], $2::text[]) order by 2, 1
on conflict do nothing
