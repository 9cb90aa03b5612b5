-- Whole orders, from one snapshot. An order that does not exist has no row.
select
    wanted.place,
    head.version,
    head.sequence,
    (select state from orders where merchant = wanted.merchant and order_key = wanted.order_key)
        as header,
    array(
        select state from payment_attempts
        where merchant = wanted.merchant and order_key = wanted.order_key and live
        union all
        select state from payment_attempts
        where merchant = wanted.merchant and order_key = wanted.order_key and not live
    ) as attempts,
    refunds.payments as refunded_payments,
    refunds.states as refunds
from unnest($1::text[], $2::text[]) with ordinality as wanted (merchant, order_key, place)
cross join lateral (
    select version, sequence from order_journal
    where merchant = wanted.merchant and order_key = wanted.order_key
    order by version desc
    limit 1
) as head
cross join lateral (
    select coalesce(array_agg(payment_id), '{}') as payments, coalesce(array_agg(state), '{}') as states
    from refunds
    where merchant = wanted.merchant and order_key = wanted.order_key
) as refunds
