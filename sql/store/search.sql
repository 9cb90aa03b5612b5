-- Follows with_merchants.sql. $1 is the text, $2 the same as an order's key, $3 as a UUID and $5 as
-- a key's hint.
-- An order appears once, under its best match, with the payment that matched or else its latest.
, hits as (
    (
        select distinct on (order_key, merchant)
            merchant, order_key, null::uuid as payment_id, order_key <> $2 as is_partial,
            case when order_key = $2 then 'orderId' else 'orderIdPrefix' end as matched
        from order_journal
        where order_key between $2 and $2 || chr(1114111)
        order by order_key, merchant
        limit $4
    )
    union all (
        select merchant, order_key, payment_id, false, 'idempotencyKey'
        from order_journal as entry
        where key_hint = $5 and $1 = coalesce(key, (
            select idempotency_key from payment_attempts
            where (merchant, payment_id) = (entry.merchant, entry.payment_id)
        ))
        order by key_digest
        limit $4
    )
    union all
    select merchant, order_key, payment_id, false, 'paymentId'
    from payment_attempts
    where merchant = any(array(select name from merchants)) and payment_id = $3
    union all
    select merchant, order_key, payment_id, false, 'refundId'
    from refunds
    where refund_id = $3
    union all
    select merchant, order_key, payment_id, false, 'providerOrderId'
    from payment_attempts
    where provider_order_id = $3
),
best as (
    select *
    from (
        select distinct on (merchant, order_key) *
        from hits
        order by merchant, order_key, is_partial, matched desc
    ) as once
    order by is_partial, order_key, merchant
    limit $4
)
select best.merchant, best.order_key, best.matched, attempt.*
from best
left join lateral (
    select payment_id, status::text, saga_state::text, provider, amount, currency
    from (
        select * from payment_attempts
        where merchant = best.merchant and order_key = best.order_key and live
        union all
        select * from payment_attempts
        where merchant = best.merchant and order_key = best.order_key and not live
    ) as attempts
    order by (payment_id = best.payment_id) is true desc, payment_id desc
    limit 1
) as attempt on true
order by best.is_partial, best.order_key, best.merchant
