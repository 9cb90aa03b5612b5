-- Payments with work ahead. The order and the limit keep this on the index of due work, whatever
-- the statistics say.
select
    count(*) as open,
    count(*) filter (where status = 'UNKNOWN') as unknown,
    count(*) filter (where saga_state = 'COMPENSATING') as compensating,
    greatest(extract(epoch from now() - min(due_at)), 0)::float8 as overdue_seconds
from (
    select status, saga_state, due_at
    from payment_attempts
    where wake_at is not null
    order by wake_at
    limit $1
) as attempt
