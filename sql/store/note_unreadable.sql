-- An order that was pruned while it was being read is no case.
insert into unreadable_orders (merchant, order_key)
select * from unnest($1::text[], $2::text[]) as damaged (merchant, order_key)
where (
    select true from order_journal
    where (order_key, merchant) = (damaged.order_key, damaged.merchant)
    limit 1
)
order by 2, 1
on conflict do nothing
