-- For the benchmark: $1 transactions spread over one day, as `loadtest/bench/books.rs` lists them.
-- Every tenth is a refund of the one before. Order ids are UUIDs, which is the slower case.
with payments as (
    select
        n,
        ('019ca6b1dc0070008000' || lpad(to_hex(n), 12, '0'))::uuid as payment_id,
        md5(n::text)::uuid::text as order_key,
        $2::timestamptz + n::float8 / $1::bigint * interval '1 day' as at
    from generate_series(0, $1::bigint - 1) as n
),
attempts as (
    insert into payment_attempts (
        merchant, payment_id, order_key, live, status, saga_state, provider, currency, amount,
        captured_amount, reserved_amount, state
    )
    select
        'plain', payment_id, order_key, true, 'CAPTURED', 'COMPLETED', 'main', 'KRW', 19900, 19900, 0,
        rpad('{"id":"' || payment_id || '","orderId":"' || order_key || '"', 700) || '}'
    from payments
    where n % 10 <> 9
)
insert into order_journal (
    merchant, order_key, version, sequence, write_token, at, cause, movements, position
)
select
    'plain', md5((n - is_refund::int)::text)::uuid::text, 2 + is_refund::int, 1, payment_id, at,
    'provider_result',
    array[case
        when is_refund then (
            'REFUND', ('019ca6b1dc0070008000' || lpad(to_hex(n - 1), 12, '0'))::uuid, payment_id,
            'main', 3000, 'KRW'
        )::movement
        else ('CAPTURE', payment_id, null, 'main', 19900, 'KRW')::movement
    end],
    1 + n / 50
from payments, lateral (select n % 10 = 9 as is_refund) as kind
