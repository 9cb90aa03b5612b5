-- Newest first. Each filter may be null.
select
    merchant, day, provider, currency, captures, refunds, captured::text, refunded::text,
    known_fees::text, unknown_fees, disputes, disputed::text
from settlements
where ($1::text is null or merchant = $1) and ($2::date is null or day between $2 and $3)
order by day desc, merchant, provider, currency
limit $4
