-- The provider's rows from $3 to $4, summed. The days from $5 on are open.
select
    kind,
    case when kind = 'NO_PAYMENT' then reference else '' end as type_name,
    (merchant <> $1) is true as is_another_merchants,
    at >= $5 as is_in_open_days,
    currency,
    coalesce(fee_currency, currency) as fee_currency,
    sum(amount)::text as amount,
    coalesce(sum(fee), 0)::text as fee
from provider_transactions
where provider = $2 and at >= $3 and at < $4
    and day between ($3 at time zone 'UTC')::date and ($4 at time zone 'UTC')::date
group by 1, 2, 3, 4, 5, 6
