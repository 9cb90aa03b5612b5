select
    at, kind, payment_id, refund_id, provider, amount, currency,
    case when length(order_key) <> 36 then order_key else (
        select order_id_as_spelled(order_key, state) from payment_attempts
        where merchant = $1 and payment_id = moved.payment_id
    ) end as order_id
from unsettled_movements as moved
where merchant = $1 and position > $2 and position <= $3 and booked_at < $4
order by position, at
