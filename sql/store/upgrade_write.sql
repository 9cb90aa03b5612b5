with journal as (
    insert into order_journal (
        at, write_token, position, captured, version, sequence, status, saga_state, key_hint, key_digest,
        customer_digest, payment_id, merchant, order_key, order_id, cause, note, key, details, provider,
        currency, movements, event_types, events, verbatim_events
    )
    select
        at, write_token, position, captured, version, sequence, status::payment_status,
        saga_state::saga_state, key_hint, key_digest, customer_digest, payment_id, merchant, order_key,
        order_id, cause, note, key, details, provider, currency, movements, event_types, events,
        verbatim_events
    from (select (entry).*, position, verbatim_events from unnest($1::upgraded_change[])) as upgraded
),
attempts as (
    insert into incomplete_attempts (
        amount, captured_amount, reserved_amount, refunded_amount, due_at, wake_at, status, saga_state,
        details_version, payment_id, provider_order_id, review_id, live, is_unusual, has_refunds,
        merchant, order_key, order_id, idempotency_key, provider, currency, pg_payment_id,
        pg_payment_digest, record
    )
    select
        amount, captured_amount, reserved_amount, refunded_amount, due_at, wake_at,
        status::payment_status, saga_state::saga_state, details_version, payment_id, provider_order_id,
        review_id, live, is_unusual, has_refunds, merchant, order_key, order_id, idempotency_key,
        provider, currency, pg_payment_id, pg_payment_digest, record
    from unnest($2::attempt_write[])
),
refunds as (
    insert into incomplete_refunds (
        amount, details_version, refund_id, payment_id, merchant, order_key, status, record
    )
    select amount, details_version, refund_id, payment_id, merchant, order_key, status, record
    from unnest($3::refund_write[])
    on conflict do nothing -- upgrade_last_copied.sql does not see an order that has only refunds
),
terms as (
    insert into orders (details_version, cancel_details_version, revision, merchant, order_key, record)
    select details_version, cancel_details_version, revision, merchant, order_key, record
    from unnest($4::order_write[])
),
cases as (
    insert into unreadable_orders (merchant, order_key)
    select * from unnest($5::text[], $6::text[])
    on conflict do nothing
)
-- A crash can lose only the last pages, which are then copied again. V6's commit waits for them all.
select set_config('synchronous_commit', 'off', true)
