select
    at, kind, payment_id, refund_id, dispute_id, provider, amount, currency, order_id, day, fee,
    fee_currency,
    (select pg_payment_id from payment_overview where merchant = $1 and payment_id = line.payment_id)
from settlement_lines as line
where merchant = $1 and day between $2 and $3
order by day, at
