select wanted.place, attempt.*
from unnest($1::text[], $2::uuid[]) with ordinality as wanted (merchant, payment_id, place)
cross join lateral (
    select
        payment_id, order_key, order_id, idempotency_key, amount, currency, provider, provider_order_id,
        pg_payment_id, due_at, details_version, details, refunded_amount, record
    from stored_attempts
    where merchant = wanted.merchant and payment_id = wanted.payment_id
    limit 1
) as attempt
