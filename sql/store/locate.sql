select merchant, order_key, payment_id from payment_with_reference($2, $3) where provider = $1
