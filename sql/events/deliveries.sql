-- The page has no horizon, so that events which a stuck commit holds back count as pending.
select
    id,
    greatest(extract(epoch from now() - least(unread.at, waiting.since)), 0)::float8 as oldest,
    (
        select count(*) from parked_orders where endpoint = id and next_sequence <= last_sequence
    ) as parked,
    waiting.last_error
from event_endpoints as stored
left join lateral outbox_page(
    merchant, stored.position, stored.order_key, stored.sequence, 9223372036854775807, 1
) as unread on true
left join lateral (
    select since, last_error from parked_orders
    where endpoint = id and next_sequence <= last_sequence
    order by since
    limit 1
) as waiting on true
where id = any($1)
