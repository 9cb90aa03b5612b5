-- All of a merchant's providers, and whether we booked anything at each in the period.
with unsettled as (
    select distinct provider, booked_at >= $4 and booked_at < $5 as is_in_period
    from movements_to_settle where merchant = $1
),
used as (
    insert into merchant_providers (merchant, provider)
    select $1, provider from unsettled
    on conflict do nothing
)
select provider, bool_or(is_in_period) from (
    select provider, is_in_period from unsettled
    union all
    select provider, true from settlements where merchant = $1 and day between $2 and $3
    union all
    select provider, false from merchant_providers where merchant = $1
) as providers
group by provider
order by provider
