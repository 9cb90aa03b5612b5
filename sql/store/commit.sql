-- Follows commit_journal.sql. A change that lost there writes nothing, and costs its neighbours
-- nothing. `is true` keeps that test a hashed lookup; as a join, it could be a nested loop.
    returning write_token
),
begun as (
    insert into payment_attempts (
        amount, captured_amount, reserved_amount, refunded_amount, due_at, wake_at, details_version,
        payment_id, provider_order_id, review_id, live, is_unusual, has_refunds, status, saga_state,
        merchant, order_key, order_id, idempotency_key, provider, currency, pg_payment_id, record
    )
    select
        amount, captured_amount, reserved_amount, refunded_amount, due_at, wake_at, details_version,
        payment_id, provider_order_id, review_id, live, is_unusual, has_refunds,
        status::payment_status, saga_state::saga_state,
        merchant, order_key, order_id, idempotency_key, provider, currency, pg_payment_id, record
    from unnest($2::attempt_write[])
    where (write_token in (select write_token from won)) is true
),
-- An upsert leaves the planner no choice of scan.
changed as (
    insert into payment_attempts as stored (
        amount, captured_amount, reserved_amount, refunded_amount, due_at, wake_at, details_version,
        payment_id, provider_order_id, review_id, live, is_unusual, has_refunds, status, saga_state,
        merchant, order_key, order_id, idempotency_key, provider, currency, pg_payment_id, record
    )
    select
        amount, captured_amount, reserved_amount, refunded_amount, due_at, wake_at, details_version,
        payment_id, provider_order_id, review_id, live, is_unusual, has_refunds,
        status::payment_status, saga_state::saga_state,
        merchant, order_key, order_id, idempotency_key, provider, currency, pg_payment_id, record
    from unnest($3::attempt_write[])
    where (write_token in (select write_token from won)) is true
    on conflict (merchant, payment_id) do update set
        captured_amount = excluded.captured_amount,
        reserved_amount = excluded.reserved_amount,
        refunded_amount = excluded.refunded_amount,
        due_at = excluded.due_at,
        -- One that supervisors already know of stays in their index, and so in the open counts.
        wake_at = case when stored.wake_at is null then excluded.wake_at else excluded.due_at end,
        details_version = excluded.details_version,
        review_id = excluded.review_id,
        live = excluded.live,
        is_unusual = excluded.is_unusual,
        has_refunds = excluded.has_refunds,
        status = excluded.status,
        saga_state = excluded.saga_state,
        pg_payment_id = excluded.pg_payment_id,
        record = excluded.record
),
listed as (
    insert into calls_in_flight (look_at, id, merchant, payment_ids) select * from unnest($4::calls_write[])
)
