-- For tests and the benchmark: one commit with an event for each of $3 new orders of merchant $1,
-- whose ids begin with $2. The type 2 is payment.completed.
insert into order_journal (
    merchant, order_key, version, sequence, write_token, at, cause, event_types, verbatim_events, position
)
select
    $1::text, order_id, 1, 1, 0, now(), 'synthetic', '\x02',
    array[json_build_object(
        'id', id, 'type', 'payment.completed', 'timestamp', now(), 'orderId', order_id,
        'sequence', 1, 'data', json_build_object('paymentId', id, 'padding', repeat('x', 270))
    )::text],
    (select pg_current_xact_id()::text::bigint + shift from journal_clock)
from (
    select $2::text || number as order_id, gen_random_uuid() as id
    from generate_series(1, $3::integer) as number
) as orders
