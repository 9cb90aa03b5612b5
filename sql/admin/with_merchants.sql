-- Begins a statement. Every index starts with the merchant, so this hops from one to the next,
-- which also finds those that have left the configuration. The last name is null.
with recursive merchants (name) as (
    select min(merchant) from order_journal
    union all
    select (select min(merchant) from order_journal where merchant > name)
    from merchants
    where name is not null
)
