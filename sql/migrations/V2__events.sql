-- Webhooks and event topics. An event's place is (position, order_key, sequence); every event up to
-- an endpoint's place has been delivered to it, or is parked.
create table event_endpoints (
    id uuid primary key, -- a digest of the merchant and the address, which may hold a secret
    merchant text collate "C" not null,
    label text not null,
    position bigint not null,
    order_key text collate "C" not null,
    sequence integer not null,
    holder uuid -- the process that delivers, for as long as it is alive
);

create table relay_processes (
    id uuid primary key,
    endpoints uuid[] not null, -- those that it is ready to serve
    alive_until timestamptz not null
);

-- An order whose events next_sequence to last_sequence wait for a retry.
create table parked_orders (
    endpoint uuid not null references event_endpoints on delete cascade,
    order_key text collate "C" not null,
    next_sequence integer not null,
    last_sequence integer not null,
    review_id uuid not null unique default gen_random_uuid(), -- new for each event
    since timestamptz not null,
    failures integer not null,
    last_error text,
    due_at timestamptz not null,
    primary key (endpoint, order_key)
);

-- Both are partial, so that no plan made on an empty table takes them for a look-up by key.
create index parked_orders_due on parked_orders (endpoint, due_at) where due_at > '-infinity';
create index parked_orders_waiting on parked_orders (endpoint, since)
    where next_sequence <= last_sequence;

create table skipped_events (
    merchant text collate "C" not null,
    order_key text collate "C" not null,
    version integer not null, -- the order's at the time, which places this in its timeline
    sequence integer not null,
    endpoint text not null,
    at timestamptz not null default now(),
    operator text not null,
    note text not null
);

create index skipped_events_by_order on skipped_events (merchant, order_key);

-- The changes that hold events after a place and below a horizon. It is a function for its
-- settings: stale statistics must not make each page sort the whole backlog.
create function outbox_page(text, bigint, text, integer, horizon bigint, size bigint)
returns table ("position" bigint, order_key text, sequence integer, at timestamptz, events text[])
language sql stable
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off
as $$
    select position, order_key, sequence, at, events
    from order_journal
    where merchant = $1 and events is not null and position >= $2 and position < horizon
        and (position, order_key, sequence) > ($2, $3, $4)
    order by position, order_key, sequence
    limit size
$$;

-- One event, by merchant, order and sequence.
create function order_event(text, text, integer) returns text
language sql stable
set enable_seqscan = off set enable_sort = off
as $$
    select events[cardinality(events) - (sequence - $3)]
    from order_journal
    where merchant = $1 and order_key = $2 and sequence >= $3
    order by version
    limit 1
$$;
