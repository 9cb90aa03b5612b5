-- Without an error the event was delivered, and the order moves on to its next event.
update parked_orders as parked
set next_sequence = next_sequence + (error is null)::integer,
    review_id = case when error is null then gen_random_uuid() else review_id end,
    since = case when error is null then now() else since end,
    failures = case when error is null then 0 else failures + 1 end,
    last_error = error,
    due_at = now() + make_interval(secs => delay)
from unnest($2::text[], $3::integer[], $4::text[], $5::float8[])
    as tried (order_key, sequence, error, delay)
where endpoint = $1 and parked.order_key = any($2)
    and parked.order_key = tried.order_key and next_sequence = tried.sequence
