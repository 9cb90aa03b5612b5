select
    id, merchant, name, coalesce(address, id) as address, label, lineage, is_current, is_removed,
    position, order_key, sequence, is_served, since is not null as has_backlog
from event_endpoints join endpoint_backlogs using (id)
order by is_removed, label, id
