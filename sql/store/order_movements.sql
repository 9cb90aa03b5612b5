select order_key, at, kind, payment_id, refund_id, dispute_id, provider, amount, currency
from unnest($2::text[]) as wanted (key)
cross join lateral (
    -- One order at a time, and not by the index of positions, which would read the whole journal.
    select * from money_movements where order_key = wanted.key and merchant || '' = $1 offset 0
) as moved
order by position, at
