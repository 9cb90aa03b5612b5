-- Which of these merchants have each order, and whether they hold it to be paid.
select wanted.order_key, wanted.merchant, bool_or(attempts.is_paid)
from (select * from unnest($1::text[]) as merchant, unnest($2::text[]) as order_key) as wanted
cross join lateral (
    select captured_amount > 0 as is_paid from payment_attempts
    where merchant = wanted.merchant and order_key = wanted.order_key and live
    union all
    select false from payment_attempts
    where merchant = wanted.merchant and order_key = wanted.order_key and not live
    union all
    select payment_id is not null from pruned_orders
    where order_digest = order_digest(wanted.merchant, wanted.order_key)
) as attempts
group by wanted.order_key, wanted.merchant
