-- Endpoint $1 inherits every event that any of the endpoints $2 has not received, due at once.
with successor as (
    update event_endpoints
    set (position, order_key, sequence) = (
        select position, order_key, sequence from event_endpoints
        where id = any($2)
        order by position, order_key, sequence
        limit 1
    )
    where id = $1
    returning merchant, position, order_key, sequence
),
parked as (
    select
        order_key, min(next_sequence) as next_sequence, max(last_sequence) as last_sequence,
        min(since) as since, max(last_error) as last_error
    from parked_orders
    where endpoint = any($2) and next_sequence <= last_sequence
    group by order_key
)
insert into parked_orders (
    endpoint, order_key, next_sequence, last_sequence, since, failures, last_error, due_at
)
select
    $1, parked.order_key,
    -- One of them may have parked an order whose earlier events another has yet to read.
    least(next_sequence, (
        select min(sequence - length(event_types) + 1) from order_journal
        where merchant || '' = successor.merchant and order_key = parked.order_key
            and (position, order_key, sequence) > (successor.position, successor.order_key, successor.sequence)
    )),
    last_sequence, since, (last_error is not null)::integer, last_error, now()
from parked, successor
