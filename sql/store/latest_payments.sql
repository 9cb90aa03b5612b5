-- Follows with_merchants.sql. Newest first, before the payment $2.
select attempt.*
from merchants
cross join lateral (
    select merchant, order_key, payment_id, status::text, saga_state::text, provider, amount, currency
    from payment_attempts
    where merchant = name and payment_id < $2
    order by payment_id desc
    limit $3
) as attempt
where $1::text is null or name = $1
order by payment_id desc
limit $3
