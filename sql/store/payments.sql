select wanted.place, attempt.*
from unnest($1::text[], $2::uuid[]) with ordinality as wanted (merchant, payment_id, place)
cross join lateral (
    select order_key, state, refunded from attempts_with_refunds
    where merchant = wanted.merchant and payment_id = wanted.payment_id
    limit 1
) as attempt
