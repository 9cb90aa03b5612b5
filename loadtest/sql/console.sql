-- Makes {orders} copies of two real orders, as 30 days of three merchants' payments. One copy in a
-- thousand is of the order that is in review, and the others are of the paid one.
create temporary table attempts as select *, review_id is not null as is_in_review from payment_attempts;
create temporary table entries as select * from order_journal;

create temporary table copies as
select
    (array['plain', 'steps', 'refused'])[n % 3 + 1] as merchant,
    'order-' || n as order_key,
    'key-' || n as key,
    at,
    (lpad(to_hex((extract(epoch from at) * 1000)::bigint), 12, '0') || '70008' || lpad(to_hex(n), 15, '0'))::uuid
        as payment_id,
    case when is_in_review then gen_random_uuid() end as review_id,
    attempts.payment_id as original
from generate_series(1, {orders}) as n
join attempts on is_in_review = (n % 1000 = 0)
cross join lateral (select now() - interval '30 days' * (1 - n::float8 / {orders}) as at) as time;
analyze copies, attempts, entries;

-- A record holds an id as its 16 bytes.
create function pg_temp.replace_id(record bytea, old uuid, new uuid) returns bytea language sql
    return coalesce(overlay(record placing uuid_send(new) from nullif(position(uuid_send(old) in record), 0)), record);

insert into payment_attempts (
    merchant, payment_id, order_key, idempotency_key, review_id, record, due_at, wake_at, live, is_unusual,
    has_refunds, status, saga_state, provider, pg_payment_id, currency, amount, captured_amount,
    reserved_amount, refunded_amount
)
select
    copy.merchant, copy.payment_id, copy.order_key, copy.key, copy.review_id,
    pg_temp.replace_id(record, attempt.review_id, copy.review_id), due.at, due.at, live, is_unusual,
    has_refunds, status, saga_state, provider, pg_payment_id, currency, amount, captured_amount,
    reserved_amount, refunded_amount
from copies as copy
join attempts as attempt on attempt.payment_id = copy.original
cross join lateral (select case when is_in_review then now() + interval '1 day' end as at) as due;

-- SQL cannot make the gateway's digests. These fill the index alike, but no search finds them.
insert into order_journal (
    merchant, order_key, at, payment_id, key_hint, key_digest, events, version, sequence, write_token,
    cause, note, status, saga_state, captured, provider, currency, event_types, position
)
select
    copy.merchant, copy.order_key, copy.at, copy.payment_id,
    case when key_hint is not null then hashtext(copy.key) end,
    case when key_hint is not null then md5(copy.key)::uuid end,
    pg_temp.replace_id(events, copy.original, copy.payment_id), version, sequence, write_token,
    cause, note, status, saga_state, captured, provider, currency, event_types, position
from copies as copy
join entries as entry on entry.payment_id = copy.original;

analyze payment_attempts, order_journal;
