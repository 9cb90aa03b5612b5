with closed as (
    update merchant_books
    set closed_through = $2, closed_until = $3, read_through = $4, unsettled_from = $5
    where merchant = $1
),
used as (
    insert into merchant_providers (merchant, provider)
    select $1, provider from json_to_recordset($6::text::json) as totals (provider text)
    on conflict do nothing
)
insert into settlements (
    merchant, day, provider, currency, captures, refunds, captured, refunded, known_fees,
    unknown_fees, disputes, disputed
)
select $1, * from json_to_recordset($6::text::json) as totals (
    day date, provider text, currency text, captures bigint, refunds bigint, captured numeric,
    refunded numeric, "knownFees" numeric, "unknownFees" bigint, disputes bigint, disputed numeric
)
