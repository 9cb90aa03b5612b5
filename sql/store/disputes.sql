-- Newest first, each with its payment. Each filter may be null. A dispute shows no details.
select
    dispute_id, merchant, payment_id, attempt.order_key, order_id, idempotency_key, attempt.amount,
    attempt.currency, provider, provider_order_id, pg_payment_id, due_at, details_version,
    null::text as details, record
from (
    select * from disputes
    where dispute_id >= $1 and dispute_id < $2
        and ($3::text is null or merchant = $3)
        and ($4::text is null or status = $4)
        and ($5::uuid is null or payment_id = $5)
        and ($6::text is null or order_key = $6)
    order by dispute_id desc
    limit $7
) as dispute
join payment_attempts as attempt using (merchant, payment_id)
order by dispute_id desc
