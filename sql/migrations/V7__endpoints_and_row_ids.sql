-- Logical replication needs a primary key on every table. It does not copy sequences, so these keys
-- are the time and a random part: new ones land together in their index.
create function new_row_id() returns uuid language sql volatile
    return encode(
        overlay(uuid_send(gen_random_uuid()) placing timestamptz_send(clock_timestamp()) from 1), 'hex'
    )::uuid;

alter table provider_transactions add column id uuid primary key default new_row_id();
alter table settlement_lines add column id uuid primary key default new_row_id();
alter table skipped_events add column id uuid primary key default new_row_id();

-- A row is an endpoint under one name and address. When either changes, the new row gets a copy of
-- the backlog, and processes that still have the old configuration go on with the old row.
alter table event_endpoints
    add column name text collate "C",
    add column address uuid, -- the id that it would have without a name; null means its own
    add column lineage uuid not null default gen_random_uuid(), -- shared by one endpoint's rows
    add column is_current boolean not null default true, -- true for one row of each lineage
    add column is_removed boolean not null default false, -- the process that started last lacks it
    add column owed_through bigint; -- its merchant's last position when it went out of service

create function last_event_position(text) returns bigint language sql stable
    return (
        select coalesce(max(position), 0) from order_journal where merchant = $1 and event_types is not null
    );

-- What each endpoint has yet to take. Events after `owed_through` were never meant for it.
create view endpoint_backlogs as
select id, is_served, least(unread.at, waiting.since) as since, waiting.last_error
from event_endpoints as stored
cross join lateral (
    select exists (
        select from relay_processes where alive_until > now() and stored.id = any(offered)
    )
) as living (is_served)
-- With no horizon, so that events which a stuck commit holds back count too.
left join lateral event_page(
    merchant, stored.position, stored.order_key, stored.sequence,
    coalesce(case when not is_served then owed_through + 1 end, 9223372036854775807), 1
) as unread on true
left join lateral (
    select since, last_error from parked_orders
    where endpoint = stored.id and next_sequence <= last_sequence
    order by since
    limit 1
) as waiting on true;

-- Backlogs that nobody delivers: neither a living process, nor the one that asks, whose endpoints
-- are $1.
create function stranded_backlogs(uuid[])
returns table (
    id uuid, lineage uuid, merchant text, name text, label text, since timestamptz, last_error text
)
language sql stable
as $$
    select id, lineage, merchant, name, label, since, last_error
    from event_endpoints join endpoint_backlogs using (id)
    where is_current and since is not null and lineage not in (
        select lineage from event_endpoints join endpoint_backlogs using (id)
        where is_served or id = any($1)
    )
$$;
