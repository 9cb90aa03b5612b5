select at, kind, payment_id, refund_id, provider, amount, currency, order_id, day, fee
from settlement_lines
where merchant = $1 and day between $2 and $3
order by day, at
