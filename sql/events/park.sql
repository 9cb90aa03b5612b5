-- Without an error, the events were not tried: their order was parked already.
insert into parked_orders as parked (
    endpoint, order_key, next_sequence, last_sequence, since, failures, last_error, due_at
)
select
    $1, order_key, next_sequence, last_sequence, since, (error is not null)::integer, error,
    now() + make_interval(secs => delay)
from unnest($2::text[], $3::integer[], $4::integer[], $5::timestamptz[], $6::text[], $7::float8[])
    as new (order_key, next_sequence, last_sequence, since, error, delay)
on conflict (endpoint, order_key) do update
set last_sequence = greatest(parked.last_sequence, excluded.last_sequence)
