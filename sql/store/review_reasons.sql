select
    review_id, merchant, payment_id, order_key, order_id, idempotency_key, amount, currency, provider,
    provider_order_id, pg_payment_id, due_at, details_version, null::text as details, record
from payment_attempts
where review_id > $1
order by review_id
limit $2
