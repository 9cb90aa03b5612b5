-- One without a merchant may be about this merchant's order of that id.
select
    order_key_of(order_id) as order_key, id, kind, description, found_at, gone_at, acknowledged_at,
    operator, note
from differences
where order_key_of(order_id) = any($2)
    and (merchant = $1 or (merchant is null and coalesce(gone_at, acknowledged_at) is null))
order by found_at
