-- Copies the simple order $1 of a 0.1.0 database, as orders number $2 to $3. Each copy has ids of
-- its own in its state, its answer and its event. Order ids and keys are random, as UUIDv4s are.
with original as (
    select attempt.*, (select key from order_journal where order_key = $1 and version = 1) as key
    from payment_attempts as attempt
    where order_key = $1 and live
),
copies as materialized (
    select
        n, md5('order' || n)::uuid::text as order_key, md5('key' || n)::uuid::text as key,
        (left(payment_id::text, 14) || '7000-8000-' || lpad(to_hex(n), 12, '0'))::uuid as payment_id
    from original, generate_series($2::bigint, $3::bigint) as n
),
attempts as (
    insert into payment_attempts
    select
        merchant, copy.payment_id, copy.order_key, live, status, saga_state, provider,
        provider_order_id, currency, amount, captured_amount, reserved_amount, due_at, review_id,
        replace(replace(replace(
            state, $1, copy.order_key), original.payment_id::text, copy.payment_id::text), original.key, copy.key
        )
    from original, copies as copy
),
changes as materialized (
    select *, events[1]::json ->> 'id' as event_id from order_journal where order_key = $1
)
insert into order_journal
select
    merchant, copy.order_key, version, sequence, write_token, at, cause, note, copy.payment_id, status,
    saga_state, key_scope, case when change.key is not null then copy.key end,
    case when events is not null then array[replace(replace(replace(
        events[1], $1, copy.order_key), change.payment_id::text, copy.payment_id::text),
        event_id, md5('event' || n)::uuid::text
    )] end,
    case when movements is not null then array[(
        'CAPTURE', copy.payment_id, null, (movements[1]).provider, (movements[1]).amount,
        (movements[1]).currency
    )::movement] end,
    position + n / 50
from copies as copy, changes as change
order by n, version
