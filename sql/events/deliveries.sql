-- The endpoints $1, and then the backlogs that nobody delivers.
select
    merchant, name, label, is_stranded, last_error,
    greatest(extract(epoch from now() - since), 0)::float8 as oldest,
    (
        select count(*) from parked_orders where endpoint = id and next_sequence <= last_sequence
    ) as parked
from (
    select id, merchant, name, label, since, last_error, false as is_stranded
    from event_endpoints join endpoint_backlogs using (id)
    where id = any($1)
    union all
    select id, merchant, name, label, since, last_error, true from stranded_backlogs($1)
) as backlogs
order by array_position($1, id), since
