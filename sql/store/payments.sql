select wanted.place, attempt.*
from unnest($1::text[], $2::uuid[]) with ordinality as wanted (merchant, payment_id, place)
cross join lateral (
    select
        state,
        array(
            select state from refunds
            where merchant = attempt.merchant
                and order_key = attempt.order_key
                and payment_id = attempt.payment_id
        ) as refunds
    from payment_attempts as attempt
    where merchant = wanted.merchant and payment_id = wanted.payment_id
    limit 1
) as attempt
