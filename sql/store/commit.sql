-- Follows commit_journal.sql. A change that lost there writes nothing, and costs its neighbours
-- nothing. Upserts leave the planner no choice of scan.
    returning write_token
),
written_attempts as (
    insert into payment_attempts (
        merchant, payment_id, order_key, live, status, saga_state, provider, provider_order_id,
        currency, amount, captured_amount, reserved_amount, due_at, review_id, state
    )
    select
        merchant, payment_id, order_key, live, status, saga_state, provider, provider_order_id,
        currency, amount, captured_amount, reserved_amount, due_at, review_id, state
    from unnest($2::attempt_write[])
    -- `is true` keeps this a hashed lookup; as a join, it could be planned as a nested loop.
    where (write_token in (select write_token from won)) is true
    on conflict (merchant, payment_id) do update set
        live = excluded.live,
        status = excluded.status,
        saga_state = excluded.saga_state,
        captured_amount = excluded.captured_amount,
        reserved_amount = excluded.reserved_amount,
        due_at = excluded.due_at,
        review_id = excluded.review_id,
        state = excluded.state
)
