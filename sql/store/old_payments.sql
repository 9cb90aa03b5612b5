-- Begins prune_candidates.sql. An order is met at its first payment, and so only once.
with page as (
    select payment_id as age, order_key, (
        select bool_and(payment_id >= attempt.payment_id) from (
            select payment_id from payment_attempts
            where order_key = attempt.order_key and merchant || '' = $1 and live
            union all
            select payment_id from payment_attempts
            where order_key = attempt.order_key and merchant || '' = $1 and not live
        ) as siblings
    ) as is_met
    from payment_attempts as attempt
    where merchant = $1 and payment_id >= $2 and payment_id < $3
    order by payment_id
    limit $4
)
