-- Copies the one paid order {orders} times, as 30 days of three merchants' payments. One in a
-- thousand is unknown and in review.
create temporary table copies as
select
    (array['plain', 'steps', 'refused'])[n % 3 + 1] as merchant,
    'order-' || n as order_key,
    'key-' || n as key,
    at,
    (lpad(to_hex((extract(epoch from at) * 1000)::bigint), 12, '0') || '70008' || lpad(to_hex(n), 15, '0'))::uuid
        as payment_id,
    case when n % 1000 = 0 then gen_random_uuid() end as review_id
from generate_series(1, {orders}) as n,
    lateral (select now() - interval '30 days' * (1 - n::float8 / {orders}) as at) as time;

create temporary table attempt as
select *, state::json ->> 'key' as key from payment_attempts;
create temporary table entries as select * from order_journal;
analyze copies, attempt, entries;

insert into payment_attempts (
    merchant, payment_id, order_key, live, status, saga_state, provider, currency, amount,
    captured_amount, reserved_amount, due_at, review_id, state
)
select
    copy.merchant, copy.payment_id, copy.order_key, live,
    case when copy.review_id is null then status else 'UNKNOWN' end,
    saga_state, provider, currency, amount, captured_amount, reserved_amount,
    case when copy.review_id is not null then now() + interval '1 day' end,
    copy.review_id,
    left(replace(replace(state, attempt.payment_id::text, copy.payment_id::text), attempt.order_key, copy.order_key), -1)
        || coalesce(',"review":{"id":"' || copy.review_id || '","reason":"payment_unknown","since":0}', '')
        || '}'
from copies as copy, attempt;

insert into order_journal (
    merchant, order_key, version, sequence, write_token, at, cause, note, payment_id, status,
    saga_state, key_scope, key, events, movements, position
)
select
    copy.merchant, copy.order_key, version, sequence, copy.payment_id, copy.at, cause, note,
    copy.payment_id, status, saga_state, key_scope,
    case when entry.key is not null then copy.key end, events, movements, position
from copies as copy, entries as entry;

analyze payment_attempts, order_journal;
