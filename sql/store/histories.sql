-- All that we know of these payments, in one snapshot: a row for each movement, made or in flight.
select
    attempt.payment_id, attempt.status = 'AUTHORIZED' as is_held,
    coalesce(attempt.order_id, attempt.order_key) as order_id,
    exists (
        select from payment_attempts as other
        where other.merchant = attempt.merchant and other.order_key = attempt.order_key
            and other.live and other.captured_amount > 0
    ) as is_order_paid,
    attempt.currency, moved.kind, moved.refund_id, moved.dispute_id, moved.amount, moved.at
from payment_attempts as attempt
left join lateral (
    select kind, refund_id, dispute_id, amount, at from money_movements
    where merchant || '' = attempt.merchant -- not by position, which holds all of its history
        and order_key = attempt.order_key and payment_id = attempt.payment_id
    union all
    select 'CAPTURE', null, null, attempt.amount, null
    where attempt.status in ('AUTHORIZING', 'UNKNOWN', 'REQUIRES_ACTION', 'AUTHORIZED')
    union all
    select 'REFUND', refund_id, null, amount, null from refunds
    where payment_id = attempt.payment_id and status = 'PENDING'
) as moved on true
where attempt.merchant = $1 and attempt.payment_id = any($2)
order by moved.at
