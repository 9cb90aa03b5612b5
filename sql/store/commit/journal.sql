-- Begins the statement that src/store/statement.rs puts together. Its rows are `won`.
insert into order_journal (
    at, write_token, captured, version, sequence, key_hint, key_digest, customer_digest,
    payment_id, status, saga_state, merchant, order_key, order_id, cause, note, key, details,
    provider, currency, movements, event_types, events, position
)
select
    at, write_token, captured, version, sequence, key_hint, key_digest, customer_digest,
    payment_id, status::payment_status, saga_state::saga_state, merchant, order_key, order_id,
    cause, note, key, details, provider, currency, movements, event_types, events,
    case when events is not null or captured is not null or movements is not null then
        (select pg_current_xact_id()::text::bigint + shift from journal_shift)
    end
from unnest($1::journal_write[])
