-- The attempt that a provider knows by this id, be it our reference or the order's name there.
select merchant, order_key, payment_id from payment_attempts
where provider = $1
    and ((merchant = any($2) and payment_id = $3) or provider_order_id = $3)
limit 1
