-- For the benchmark: $1 transactions spread over the day that begins at $2, as
-- `loadtest/bench/books.rs` lists them. Every tenth is a refund or a dispute of the one before.
-- Each payment has $3, the record of a real one. Order ids are UUIDs, which is the slower case.
with transactions as (
    select
        n,
        is_refund,
        ('019ca6b1dc0070008000' || lpad(to_hex(n), 12, '0'))::uuid as id,
        ('019ca6b1dc0070008000' || lpad(to_hex(n - is_refund::int), 12, '0'))::uuid as payment_id,
        md5((n - is_refund::int)::text)::uuid::text as order_key,
        $2::timestamptz + n::float8 / $1::bigint * interval '1 day' as at
    from generate_series(0, $1::bigint - 1) as n, lateral (select n % 10 = 9 as is_refund) as kind
),
attempts as (
    insert into payment_attempts (
        merchant, payment_id, order_key, idempotency_key, live, is_unusual, has_refunds, status,
        saga_state, provider, pg_payment_id, currency, amount, captured_amount, reserved_amount,
        refunded_amount, record
    )
    select
        'plain', payment_id, order_key, order_key, true, false, false, 'CAPTURED', 'COMPLETED', 'main',
        'pg_' || n, 'KRW', 19900, 19900, 0, 0, $3
    from transactions
    where not is_refund
)
insert into order_journal (
    merchant, order_key, version, sequence, write_token, at, cause, payment_id, provider, currency,
    captured, movements, position
)
select
    'plain', order_key, 2 + is_refund::int, 1, n, at, 'provider_result', payment_id, 'main', 'KRW',
    case when not is_refund then 19900 end,
    case
        when n % 200 = 99 then array[('DISPUTE', null, id, 3000)::movement]
        when is_refund then array[('REFUND', id, null, 3000)::movement]
    end,
    1 + n / 50
from transactions
