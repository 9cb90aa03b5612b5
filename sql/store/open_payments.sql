-- Payments with work ahead, soonest due first.
select merchant, order_key, payment_id, status::text, saga_state::text, provider, amount, currency
from payment_attempts
where wake_at is not null
    and ($1::text is null or merchant || '' = $1) -- not by the primary key, which holds all history
order by wake_at
limit $2
