-- With a null $1, every open case. An unreadable order has a case of its own instead.
select merchant, order_key, state, refunds from attempts_with_refunds
where review_id is not null and ($1::uuid is null or review_id = $1)
    and (order_key, merchant) not in (select order_key, merchant from unreadable_orders)
order by review_id
limit $2
