select review_id, merchant, order_key, state from payment_attempts
where review_id > $1 and (order_key, merchant) not in (select order_key, merchant from unreadable_orders)
order by review_id
limit $2
