select at, kind, payment_id, refund_id, provider, amount, currency, order_key as order_id
from unsettled_movements
where merchant = $1 and position > $2 and position <= $3 and booked_at < $4
order by position, at
