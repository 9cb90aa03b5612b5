-- Each endpoint prefers one living process, by rendezvous hashing. Process $1 takes those that
-- prefer it and are free, and gets back every lease that it holds.
with living as (
    select id, offered from relay_processes where alive_until > now()
),
preferences as (
    select distinct on (endpoint) endpoint, id as process
    from living, unnest(offered) as endpoint
    order by endpoint, md5(id::text || endpoint::text)
),
claimed as (
    update event_endpoints set holder = $1
    where id in (select endpoint from preferences where process = $1)
        and (holder is null or (holder <> $1 and holder not in (select id from living)))
    returning *
)
select
    id, position, order_key, sequence,
    id in (select endpoint from preferences where process = $1) as is_preferred
from (select * from claimed union all select * from event_endpoints where holder = $1) as held
