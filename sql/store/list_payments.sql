-- Newest first, between two payment ids. A null filter matches everything. The inner filters are
-- those that an index serves; the others look through at most $10 payments, and the last of those
-- is returned whether it matches or not, to say where the next page begins.
-- The page also ends once it has $11 bytes, with a row whose `fits` is false.
-- $12 says that payment_attempts_unusual holds all payments with the status $5 or the saga state $6.
select
    payment_id, order_key, order_id, idempotency_key, amount, currency, provider, provider_order_id,
    pg_payment_id, due_at, details_version, refunded_amount, record, is_match, is_last, fits,
    case when fits then details end as details
from (
    select *,
        -- A length is known without fetching the value. 512 is for the JSON that a record leaves out.
        coalesce(sum(512 + octet_length(order_key) + octet_length(record)
            + coalesce(octet_length(details), 0)) over (
            order by payment_id desc rows between unbounded preceding and 1 preceding
        ), 0) < $11 as fits
    from (
        select *, case when is_match and details_version is not null then (
            select details from order_journal
            where (order_key, merchant, version) = (examined.order_key, $1, details_version)
        ) end as details
        from (
            select
                payment_id, order_key, order_id, idempotency_key, amount, currency, provider,
                provider_order_id, pg_payment_id, due_at, details_version, refunded_amount, record,
                ($5::text is null or status = $5::text::payment_status)
                    and ($6::text is null or saga_state = $6::text::saga_state)
                    and ($7::text is null or provider = $7)
                    and ($8::text is null or currency = $8) as is_match,
                row_number() over (order by payment_id desc rows unbounded preceding) = $10 as is_last
            from payment_attempts
            where case
                    when $4::text is null and $12 then merchant || '' = $1 and is_unusual
                    else merchant = $1
                end
                and payment_id >= $2
                and payment_id < $3
                and ($4::text is null or payment_id = any(array(
                    select payment_id from order_journal where merchant = $1 and order_key = $4
                )))
                and (not $12 or $5 is null or status = $5::payment_status)
                and (not $12 or $6 is null or saga_state = $6::saga_state)
            order by payment_id desc
            limit $10
        ) as examined
        where is_match or is_last
        order by payment_id desc
        limit $9
    ) as found
) as measured
order by payment_id desc
