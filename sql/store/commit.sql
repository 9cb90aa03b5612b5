-- Many orders' changes in one statement. A change whose version or key is taken writes nothing,
-- and costs its neighbours nothing. Upserts leave the planner no choice of scan.
-- The statement is finished in src/store/commit.rs.
with won as (
    insert into order_journal (
        merchant, order_key, version, sequence, write_token, at, cause, note, payment_id, status,
        saga_state, key_scope, key, events, movements, position
    )
    select entry.*, (select pg_current_xact_id()::text::bigint + shift from journal_clock)
    from unnest($1::journal_write[]) as entry
    on conflict do nothing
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
