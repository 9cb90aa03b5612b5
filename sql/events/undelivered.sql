-- Those of merchant $1's orders that an endpoint still waits for. $3 and $4 place each one's last event.
with waiting as materialized (
    select id, position, order_key, sequence,
        -- One that is only stopped will read on from its place when it starts again.
        case when is_removed and not is_served then owed_through end as owed_through
    from event_endpoints
    cross join lateral (
        select exists (
            select from relay_processes where alive_until > now() and event_endpoints.id = any(offered)
        )
    ) as living (is_served)
    where merchant = $1 and (is_current or is_served)
)
select latest.order_key
from unnest($2::text[], $3::bigint[], $4::integer[]) as latest (order_key, position, sequence), waiting
where (latest.position, latest.order_key, latest.sequence)
        > (waiting.position, waiting.order_key, waiting.sequence)
    and latest.position <= coalesce(owed_through, latest.position)
union
select order_key from parked_orders
where endpoint = any(array(select id from waiting)) and order_key = any($2)
    and next_sequence - last_sequence <= 0 -- not the index of all that wait
