-- A change that lost in the journal writes nothing, and costs its neighbours nothing. `is true` keeps
-- that test a hashed look-up; as a join, it could be planned as a nested loop.
insert into payment_attempts as stored (
    amount, captured_amount, reserved_amount, refunded_amount, due_at, wake_at, details_version,
    payment_id, provider_order_id, pg_payment_digest, review_id, live, is_unusual, has_refunds,
    status, saga_state,
    merchant, order_key, order_id, idempotency_key, provider, currency, pg_payment_id, record
)
select
    amount, captured_amount, reserved_amount, refunded_amount, due_at, wake_at, details_version,
    payment_id, provider_order_id, pg_payment_digest, review_id, live, is_unusual, has_refunds,
    status::payment_status, saga_state::saga_state,
    merchant, order_key, order_id, idempotency_key, provider, currency, pg_payment_id, record
from unnest($rows::attempt_write[])
where (write_token in (select write_token from won)) is true
