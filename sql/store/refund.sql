-- The refund's payment, with that one refund.
select
    payment_id, attempt.order_key, order_id, idempotency_key, attempt.amount, currency, provider,
    provider_order_id, pg_payment_id, due_at, attempt.details_version, null::text as details, attempt.record,
    array[(refund_id, refund.amount, refund.details_version, refund.details, refund.record)::refund_read]
        as refunds
from stored_refunds as refund join payment_attempts as attempt using (merchant, payment_id)
where merchant = $1 and refund_id = $2
