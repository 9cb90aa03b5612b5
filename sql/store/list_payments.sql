-- Newest first, between two payment ids. A null filter matches everything. The inner filters are
-- those that an index serves; the others look through at most $10 payments, and the last of those
-- is returned whether it matches or not, to say where the next page begins.
-- `state` is null once the payments before it have $11 bytes.
-- $12 and $13 repeat $5 and $6 when payment_attempts_unusual holds such payments.
select
    payment_id,
    order_key,
    is_match,
    is_last,
    -- A length is known without fetching the value.
    case when sum(octet_length(state)) over (order by payment_id desc rows unbounded preceding)
        - octet_length(state) < $11 then state
    end as state,
    case when reserved_amount = 0 then 0 else refunded_amount($1, order_key, payment_id) end as refunded
from (
    select
        payment_id,
        order_key,
        reserved_amount,
        state,
        status = coalesce($5, status)
            and saga_state = coalesce($6, saga_state)
            and provider = coalesce($7, provider)
            and currency = coalesce($8, currency) as is_match,
        row_number() over (order by payment_id desc rows unbounded preceding) = $10 as is_last
    from payment_attempts
    where case
            when $4::text is null and coalesce($12::text, $13::text) is not null
            then merchant || '' = $1 -- by payment_attempts_unusual
            else merchant = $1
        end
        and payment_id >= $2
        and payment_id < $3
        and ($4::text is null or payment_id = any(array(
            select payment_id from order_journal where merchant = $1 and order_key = $4
        )))
        and ($12::text is null or status = $12)
        and ($13::text is null or saga_state = $13)
    order by payment_id desc
    limit $10
) as examined
where is_match or is_last
order by payment_id desc
limit $9
