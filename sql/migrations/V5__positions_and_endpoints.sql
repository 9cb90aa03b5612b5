-- Tables are altered slowest first, since each stays locked to the end. Checkouts wait only for
-- journal_clock, which comes last.

-- Logical replication needs a primary key on every table. It does not copy sequences, so these keys
-- are the time and a random part: new ones land together in their index.
create function new_row_id() returns uuid language sql volatile
    return encode(
        overlay(uuid_send(gen_random_uuid()) placing timestamptz_send(clock_timestamp()) from 1), 'hex'
    )::uuid;

alter table provider_transactions add column id uuid primary key default new_row_id();
alter table settlement_lines add column id uuid primary key default new_row_id();
alter table skipped_events add column id uuid primary key default new_row_id();

create function refunded_amount(merchant text, order_key text, payment_id uuid) returns bigint
language sql stable
as $$
    select coalesce(sum(amount), 0)::bigint from refunds
    where merchant = $1 and order_key = $2 and payment_id = $3 and status = 'SUCCEEDED'
$$;

-- The payment that a provider lists under `reference`, which is its id or its provider_order_id.
create function payment_with_reference(merchants text[], reference uuid)
returns table (merchant text, payment_id uuid, provider text)
language sql stable
as $$
    select merchant, payment_id, provider from payment_attempts
    where merchant = any($1) and payment_id = $2
    union all
    select merchant, payment_id, provider from payment_attempts where provider_order_id = $2
    limit 1
$$;

-- As outbox_page(), but it ends with the change that brings its events to `bytes`. Large values are
-- stored apart from their rows, and those of later changes are never fetched.
create function outbox_page_within(text, bigint, text, integer, horizon bigint, size bigint, bytes bigint)
returns table ("position" bigint, order_key text, sequence integer, at timestamptz, events text[])
language plpgsql stable
as $$
declare
    event text;
begin
    for position, order_key, sequence, at, events in
        select * from outbox_page($1, $2, $3, $4, horizon, size)
    loop
        return next;
        foreach event in array events loop
            bytes := bytes - octet_length(event);
        end loop;
        exit when bytes <= 0;
    end loop;
end
$$;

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
        select coalesce(max(position), 0) from order_journal where merchant = $1 and events is not null
    );

-- What each endpoint has yet to take. Events after `owed_through` were never meant for it.
create view endpoint_backlogs as
select id, is_served, least(unread.at, waiting.since) as since, waiting.last_error
from event_endpoints as stored
cross join lateral (
    select exists (
        select from relay_processes where alive_until > now() and stored.id = any(endpoints)
    )
) as living (is_served)
-- With no horizon, so that events which a stuck commit holds back count too.
left join lateral outbox_page(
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

-- The shift is valid for one run of one server, and for one copy of this table. Anywhere else the
-- database may have been restored or moved, and readers may hold positions that it has never seen.
alter table journal_clock add column server_started_at timestamptz, add column table_oid oid;

-- Moves positions up to the time in nanoseconds, unless the shift is valid, and returns the shift.
-- Transaction ids rise far slower than that, so no copy of the database has come this far yet.
create function rebase_positions() returns bigint language plpgsql
as $$
declare
    nanoseconds bigint := extract(epoch from clock_timestamp()) * 1e9;
    last_written bigint;
begin
    with recursive merchants as (
        select min(merchant) as merchant from order_journal
        where events is not null or movements is not null
        union all
        select (
            select min(merchant) from order_journal
            where merchant > merchants.merchant and (events is not null or movements is not null)
        )
        from merchants
        where merchant is not null
    )
    select max((
        select max(position) from order_journal
        where merchant = merchants.merchant and (events is not null or movements is not null)
    ))
    into last_written
    from merchants;

    update journal_clock
    set server_started_at = pg_postmaster_start_time(), table_oid = tableoid, shift = (
        -- If the server's clock is behind, leap further than any lost transactions can have come.
        select case when nanoseconds > reached then nanoseconds else reached + 1000000000000 end
            - pg_snapshot_xmin(pg_current_snapshot())::text::bigint
        from greatest(last_written, shift + pg_snapshot_xmax(pg_current_snapshot())::text::bigint)
            as reached
    )
    where (server_started_at, table_oid) is distinct from (pg_postmaster_start_time(), tableoid);
    return (select shift from journal_clock);
end
$$;

-- Writers and readers take the shift from here, so none uses an outdated one.
create view journal_shift as
select case
    when server_started_at = pg_postmaster_start_time() and table_oid = tableoid then shift
    else rebase_positions()
end as shift
from journal_clock;

-- The lowest position at which a row can still appear. It ignores open transactions that do not
-- write to the journal: a commit locks the journal before it gets its id, so a transaction with an
-- id and without that lock either never writes there or has just ended. Read the journal in a LATER
-- statement, which is sure to see the rows of one that has just ended.
create or replace function journal_horizon() returns bigint language plpgsql volatile
as $$ begin return ( -- In PL/pgSQL, because it keeps the plan.
    select shift + least(
        pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
        (
            select min(running::text::bigint)
            from pg_snapshot_xip(pg_current_snapshot()) as running
            where running::xid::text not in (
                select unnest(array_agg(transactionid::text) filter (
                    where locktype = 'transactionid' and mode = 'ExclusiveLock'
                ))
                from pg_locks
                group by virtualtransaction
                having bool_or(
                    relation = 'order_journal'::regclass and mode = 'RowExclusiveLock'
                    and database = (select oid from pg_database where datname = current_database())
                ) is not true
            )
        )
    )
    from journal_shift
); end $$;

select rebase_positions();
