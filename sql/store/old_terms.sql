-- Begins prune_candidates.sql, and meets the orders that have no payment.
with page as (
    select revision as age, order_key, (
        select true from payment_attempts
        where order_key = terms.order_key and merchant || '' = $1 and live
        union all
        select true from payment_attempts
        where order_key = terms.order_key and merchant || '' = $1 and not live
        limit 1
    ) is null as is_met
    from orders as terms
    where merchant = $1 and revision >= $2 and revision < $3
    order by revision
    fetch first ($4::bigint) rows with ties
)
