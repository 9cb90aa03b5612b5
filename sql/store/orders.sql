-- Orders, from one snapshot: a row for each attempt, or one without. An order that does not exist has
-- no row. $3 says of each whether to fetch its refunds. Each `limit` keeps a look-up by key.
select
    wanted.place,
    coalesce(head.version, pruned.version) as version,
    coalesce(head.sequence, pruned.sequence) as sequence,
    head.order_id,
    attempt.*,
    case when wanted.is_whole and attempt.has_refunds then array(
        select (refund_id, amount, details_version, details, record)::refund_read
        from stored_refunds where payment_id = attempt.payment_id
    ) end as refunds,
    terms.revision,
    terms.record as terms_record,
    terms.details_version as terms_details_version,
    terms.cancel_details_version,
    case when terms.details_version <> coalesce(attempt.details_version, 0) then (
        select details from order_journal
        where (order_key, merchant, version) = (wanted.order_key, wanted.merchant, terms.details_version)
    ) end as terms_details,
    case when terms.cancel_details_version is not null then (
        select details from order_journal
        where (order_key, merchant, version) = (wanted.order_key, wanted.merchant, terms.cancel_details_version)
    ) end as cancel_details,
    pruned.is_cancelled as was_cancelled,
    pruned.payment_id as pruned_payment_id,
    pruned.amount as pruned_amount,
    pruned.currency as pruned_currency
from unnest($1::text[], $2::text[], $3::boolean[])
    with ordinality as wanted (merchant, order_key, is_whole, place)
left join lateral (
    select version, sequence, order_id from order_journal
    where merchant = wanted.merchant and order_key = wanted.order_key
    order by version desc
    limit 1
) as head on true
left join lateral (
    select * from pruned_orders
    where head.version is null and exists (select from pruned_orders)
        and order_digest = order_digest(wanted.merchant, wanted.order_key)
    limit 1
) as pruned on true
left join lateral (
    select * from orders
    where head.version is not null and merchant = wanted.merchant and order_key = wanted.order_key
    limit 1
) as terms on true
left join lateral (
    select
        payment_id, idempotency_key, amount, currency, provider, provider_order_id, pg_payment_id,
        due_at, details_version, details, refunded_amount, has_refunds, record
    from (
        select * from stored_attempts
        where merchant = wanted.merchant and order_key = wanted.order_key and live
        union all
        select * from stored_attempts
        where merchant = wanted.merchant and order_key = wanted.order_key and not live
    ) as either
    where head.version is not null
    offset 0
) as attempt on true
where head.version is not null or pruned.version is not null
