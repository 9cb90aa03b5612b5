update event_endpoints as stored
set position = new.position, order_key = new.order_key, sequence = new.sequence,
    holder = case when not new.is_released then holder end,
    owed_through = case when new.is_released then last_event_position(merchant) end
from unnest($2::uuid[], $3::bigint[], $4::text[], $5::integer[], $6::boolean[])
    as new (id, position, order_key, sequence, is_released)
where stored.id = new.id and holder = $1 and (
    new.is_released
    or (new.position, new.order_key, new.sequence)
        <> (stored.position, stored.order_key, stored.sequence)
)
