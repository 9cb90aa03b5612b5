-- With a null $1, every open case.
select merchant, order_key, state, array(
    select state from refunds
    where merchant = attempt.merchant and order_key = attempt.order_key and payment_id = attempt.payment_id
) as refunds
from payment_attempts as attempt
where review_id is not null and ($1::uuid is null or review_id = $1)
order by review_id
limit $2
