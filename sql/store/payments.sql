select wanted.place, attempt.*
from unnest($1::text[], $2::uuid[]) with ordinality as wanted (merchant, payment_id, place)
cross join lateral (
    select
        order_key,
        state,
        case when reserved_amount = 0 then 0 else refunded_amount(merchant, order_key, payment_id) end
            as refunded
    from payment_attempts
    where merchant = wanted.merchant and payment_id = wanted.payment_id
    limit 1
) as attempt
