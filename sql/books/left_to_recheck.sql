-- The open differences and undecided payments that earlier runs left.
select subject, at, found_at from differences
where gone_at is null and acknowledged_at is null
    and provider = $2 and (merchant = $1 or merchant is null)
union all
select payment_id, null, null from undecided_payments where merchant = $1 and provider = $2
