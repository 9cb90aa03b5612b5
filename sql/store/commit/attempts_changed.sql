-- Follows attempts.sql. Unlike an update, an upsert leaves the planner no choice of scan.
on conflict (merchant, payment_id) do update set
    captured_amount = excluded.captured_amount,
    reserved_amount = excluded.reserved_amount,
    refunded_amount = excluded.refunded_amount,
    due_at = excluded.due_at,
    -- One that supervisors already know of stays in their index, and so in the open counts.
    wake_at = case when stored.wake_at is null then excluded.wake_at else excluded.due_at end,
    details_version = excluded.details_version,
    pg_payment_digest = excluded.pg_payment_digest,
    review_id = excluded.review_id,
    live = excluded.live,
    is_unusual = excluded.is_unusual,
    has_refunds = excluded.has_refunds,
    status = excluded.status,
    saga_state = excluded.saga_state,
    pg_payment_id = excluded.pg_payment_id,
    record = excluded.record
