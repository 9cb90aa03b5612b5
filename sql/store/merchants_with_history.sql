-- Every merchant that has or had orders, configured or not. Each part hops along an index.
with recursive paying (name) as (
    select min(merchant) from payment_attempts
    union all
    select (select min(merchant) from payment_attempts where merchant > name)
    from paying where name is not null
),
ordering (name) as (
    select min(merchant) from orders
    union all
    select (select min(merchant) from orders where merchant > name)
    from ordering where name is not null
)
select name from (table paying union table ordering union select merchant from prunings) as merchants
where name is not null
order by name
