insert into provider_transactions (
    provider, day, merchant, subject, reference, kind, refund_id, order_id, amount, fee, currency, at,
    fee_currency, transaction_id
)
select
    $1, $2, ours.merchant, coalesce(ours.payment_id, listed.digest), listed.reference, listed.kind,
    listed.refund_id, listed.order_id, listed.amount, listed.fee, listed.currency, listed.at,
    listed.fee_currency, listed.transaction_id
from unnest(
    $4::uuid[], $5::uuid[], $6::text[], $7::text[], $8::uuid[], $9::text[], $10::bigint[],
    $11::bigint[], $12::text[], $13::timestamptz[], $14::text[], $15::text[]
) as listed (
    id, digest, reference, kind, refund_id, order_id, amount, fee, currency, at, fee_currency,
    transaction_id
)
left join lateral payment_with_reference($3, listed.id) as ours on true
-- Two configured providers may be one account, and then each lists the other's payments.
where ours.provider = $1 or (
    -- Leaves out the transactions of pruned payments, whichever merchant's they were.
    ours.provider is null
    and (
        select true from pruned_transactions where (reference, at) = (listed.reference, listed.at)
    ) is null
    and (
        not looks_pruned(listed.reference, listed.at, (select max(pruned_until) from merchant_books))
        -- One that was a difference before the prune still is.
        or (
            select true from differences
            where subject = listed.digest and at = listed.at and gone_at is null
            limit 1
        )
    )
)
