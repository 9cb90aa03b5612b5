-- Newest first, between two payment ids. A null filter matches everything.
select
    state,
    array(
        select state from refunds
        where merchant = attempt.merchant
            and order_key = attempt.order_key
            and payment_id = attempt.payment_id
    ) as refunds
from payment_attempts as attempt
where merchant = $1
    and payment_id >= $2
    and payment_id < $3
    and ($4::text is null or payment_id = any(array(
        select payment_id from order_journal where merchant = $1 and order_key = $4
    )))
    and ($5::text is null or status = $5)
    and ($6::text is null or saga_state = $6)
    and ($7::text is null or provider = $7)
    and ($8::text is null or currency = $8)
order by payment_id desc
limit $9
