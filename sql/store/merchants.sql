-- All that ever had a payment, configured or not.
with recursive merchants as (
    select min(merchant) as merchant from payment_attempts
    union all
    select (select min(merchant) from payment_attempts where merchant > merchants.merchant)
    from merchants
    where merchant is not null
)
select merchant from merchants where merchant is not null
