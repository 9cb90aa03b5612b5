select at, kind, payment_id, refund_id, provider, amount, currency, order_id
from movements_to_settle
where merchant = $1 and position > $2 and position <= $3 and booked_at < $4
order by position, at
