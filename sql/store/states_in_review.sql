select review_id, merchant, order_key, state from payment_attempts
where review_id > $1
order by review_id
limit $2
