-- Deliveries to the endpoints $1 that have waited for $2 seconds, oldest first.
select merchant, label, review_id, since, last_error, oldest.order_key, next_sequence,
    order_id, sequence, at, event_types, events, verbatim_events
from (
    select merchant, label, parked.*
    from event_endpoints, lateral (
        select * from parked_orders
        where endpoint = id and next_sequence <= last_sequence and failures > 0
            and since <= now() - make_interval(secs => $2)
        order by since
        limit $3
    ) as parked
    where id = any($1)
    order by since
    limit $3
) as oldest
left join lateral change_with_event(merchant, oldest.order_key, next_sequence) on true
