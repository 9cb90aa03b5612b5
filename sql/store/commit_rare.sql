-- The rest of commit.sql, for the batches that need it: each part costs time even with no rows.
, written_refunds as (
    insert into refunds (merchant, refund_id, payment_id, order_key, status, amount, state)
    select merchant, refund_id, payment_id, order_key, status, amount, state
    from unnest($3::refund_write[])
    where (write_token in (select write_token from won)) is true
    on conflict (refund_id) do update set status = excluded.status, state = excluded.state
),
written_orders as (
    insert into orders (merchant, order_key, state)
    select merchant, order_key, state
    from unnest($4::order_write[])
    where (write_token in (select write_token from won)) is true
    on conflict (merchant, order_key) do update set state = excluded.state
)
