insert into provider_transactions (
    provider, day, merchant, subject, reference, kind, refund_id, order_id, amount, fee, currency, at
)
select
    $1, $2, ours.merchant, coalesce(ours.payment_id, listed.digest), listed.reference, listed.kind,
    listed.refund_id, listed.order_id, listed.amount, listed.fee, listed.currency, listed.at
from unnest(
    $4::uuid[], $5::uuid[], $6::text[], $7::text[], $8::uuid[], $9::text[], $10::bigint[],
    $11::bigint[], $12::text[], $13::timestamptz[]
) as listed (id, digest, reference, kind, refund_id, order_id, amount, fee, currency, at)
left join lateral payment_with_reference($3, listed.id) as ours on true
-- Two configured providers may be one account, and then each lists the other's payments.
where ours.provider is null or ours.provider = $1
