-- Orders, from one snapshot. One that does not exist has no row. $3 says of each whether to fetch
-- its refunds, or only what each gave back.
select
    wanted.place,
    head.version,
    head.sequence,
    (select state from orders where merchant = wanted.merchant and order_key = wanted.order_key)
        as order_terms,
    array(
        select state from payment_attempts
        where merchant = wanted.merchant and order_key = wanted.order_key and live
        union all
        select state from payment_attempts
        where merchant = wanted.merchant and order_key = wanted.order_key and not live
    ) as attempts,
    refunds.payments as refunded_payments,
    refunds.amounts as refunded_amounts,
    refunds.states as refunds
from unnest($1::text[], $2::text[], $3::boolean[])
    with ordinality as wanted (merchant, order_key, is_whole, place)
cross join lateral (
    select version, sequence from order_journal
    where merchant = wanted.merchant and order_key = wanted.order_key
    order by version desc
    limit 1
) as head
cross join lateral (
    select
        coalesce(array_agg(payment_id), '{}') as payments,
        coalesce(array_agg(case when status = 'SUCCEEDED' then amount else 0 end), '{}') as amounts,
        coalesce(array_agg(state) filter (where wanted.is_whole), '{}') as states
    from refunds
    where merchant = wanted.merchant and order_key = wanted.order_key
) as refunds
