-- Begins a statement. The payments' primary key starts with the merchant, so this hops from one to
-- the next, which also finds those that have left the configuration. The last name is null.
with recursive merchants (name) as (
    (select merchant from payment_attempts order by merchant limit 1)
    union all
    select (select merchant from payment_attempts where merchant > name order by merchant limit 1)
    from merchants
    where name is not null
)
