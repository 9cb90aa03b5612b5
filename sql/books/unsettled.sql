-- $5 says whether the provider's payment ids are wanted.
select
    at, kind, payment_id, refund_id, dispute_id, provider, amount, currency, order_id,
    case when $5 then (
        select pg_payment_id from payment_overview where merchant = $1 and payment_id = moved.payment_id
    ) end as pg_payment_id
from movements_to_settle as moved
where merchant = $1 and position > $2 and position <= $3 and booked_at < $4
order by position, at
