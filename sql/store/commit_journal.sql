-- Many orders' changes in one statement, which src/store/commit.rs puts together. It adds
-- `on conflict do nothing` here when a version or key may be taken, and goes on with commit.sql.
with won as (
    insert into order_journal (
        merchant, order_key, version, sequence, write_token, at, cause, note, payment_id, status,
        saga_state, key_scope, key, events, movements, position
    )
    select entry.*, (select pg_current_xact_id()::text::bigint + shift from journal_shift)
    from unnest($1::journal_write[]) as entry
