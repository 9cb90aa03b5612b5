with closed as (
    update merchant_books
    set closed_through = $2, closed_until = $3, read_through = $4, unsettled_from = $5
    where merchant = $1
)
insert into settlements (
    merchant, day, provider, currency, captures, refunds, captured, refunded, known_fees,
    unknown_fees
)
select $1, * from json_to_recordset($6::text::json) as totals (
    day date, provider text, currency text, captures bigint, refunds bigint, captured numeric,
    refunded numeric, "knownFees" numeric, "unknownFees" bigint
)
