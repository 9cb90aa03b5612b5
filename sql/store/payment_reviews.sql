-- With a null $1, every open case. A case shows no details, so none are fetched.
select
    merchant, payment_id, order_key, order_id, idempotency_key, amount, currency, provider,
    provider_order_id, pg_payment_id, due_at, details_version, null::text as details, record,
    array(
        select (refund_id, amount, details_version, null, record)::refund_read
        from refunds where payment_id = attempt.payment_id
    ) as refunds
from payment_attempts as attempt
where review_id is not null and ($1::uuid is null or review_id = $1)
order by review_id
limit $2
