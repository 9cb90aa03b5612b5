-- The rest of commit.sql, for the batches that need it: each part costs time even with no rows.
, written_refunds as (
    insert into refunds (amount, details_version, refund_id, payment_id, merchant, order_key, status, record)
    select amount, details_version, refund_id, payment_id, merchant, order_key, status, record
    from unnest($5::refund_write[])
    where (write_token in (select write_token from won)) is true
    on conflict (refund_id) do update
    set details_version = excluded.details_version, status = excluded.status, record = excluded.record
),
written_orders as (
    insert into orders (details_version, cancel_details_version, revision, merchant, order_key, record)
    select details_version, cancel_details_version, revision, merchant, order_key, record
    from unnest($6::order_write[])
    where (write_token in (select write_token from won)) is true
    on conflict (merchant, order_key) do update set
        details_version = excluded.details_version,
        cancel_details_version = excluded.cancel_details_version,
        revision = excluded.revision,
        record = excluded.record
)
