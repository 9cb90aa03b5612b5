-- Every order has been copied. This puts the new tables in service, with all that reads them.

drop table released_journal, released_attempts, released_refunds, released_orders;
drop type released_movement, upgraded_change;

alter table incomplete_refunds rename to refunds;
alter table incomplete_attempts rename to payment_attempts;
-- A batch of claims fills a page, and each result, which is a little smaller, needs room on it too.
alter table payment_attempts set (
    fillfactor = 53,
    -- Due work leaves dead entries in its index, however large the table is.
    autovacuum_vacuum_scale_factor = 0.05,
    autovacuum_vacuum_threshold = 10000
);

-- Most calls are answered long before their payment is due, so indexing that time would be wasted.
-- A commit lists such payments here instead, and leaves their `wake_at` null. At `look_at`, a
-- supervisor sets it for those that still have work ahead.
create table calls_in_flight (
    look_at timestamptz not null,
    id uuid not null,
    merchant text collate "C" not null,
    payment_ids uuid[] not null,
    primary key (look_at, id)
) with (toast_tuple_target = 8160);

alter table calls_in_flight alter column payment_ids set storage external;

create type calls_write as (look_at timestamptz, id uuid, merchant text, payment_ids uuid[]);

-- For finding and counting disputes. The rest of each is in its payment's record.
create table disputes (
    amount bigint not null,
    respond_by timestamptz,
    dispute_id uuid primary key, -- a UUIDv7, so it also lists by time
    payment_id uuid not null,
    merchant text collate "C" not null,
    order_key text collate "C" not null,
    status text not null,
    currency text not null
);

create index disputes_by_merchant on disputes (merchant, dispute_id);
create index disputes_by_order on disputes (order_key);
create index disputes_by_payment on disputes (payment_id);
create index disputes_open on disputes (respond_by) where status = 'OPEN';

create type dispute_write as (
    write_token bigint, amount bigint, respond_by timestamptz, dispute_id uuid, payment_id uuid,
    merchant text, order_key text, status text, currency text
);

-- A process empties its cache when it sees this change.
create table erasures (
    count bigint not null,
    only_row boolean primary key default true check (only_row)
);
insert into erasures (count) values (0);

-- It is a function so that each call is planned for its own order, however few rows the table had
-- when the commit was prepared.
create function erase_details(merchant text, order_key text) returns boolean language sql volatile
as $$
    update order_journal set details = null, customer_digest = null, note = null, verbatim_events = null
    where (merchant, order_key) = ($1, $2) and num_nonnulls(details, note, verbatim_events) > 0;
    select true
$$;

-- What is kept for ever of a pruned order. With a `payment_id`, it was paid.
create table pruned_orders (
    amount bigint,
    version integer not null, -- the one that the prune took
    sequence integer not null,
    order_digest uuid primary key,
    payment_id uuid,
    is_cancelled boolean not null,
    currency text
);

create table pruned_keys (key_digest uuid primary key);

-- The latest change of any of the merchant's pruned orders. A missing payment or refund whose id is
-- older is taken to be pruned.
create table prunings (
    merchant text collate "C" primary key,
    pruned_through timestamptz not null
);

create function order_digest(merchant text, order_key text) returns uuid language sql stable
    return encode(
        substr(sha256(convert_to(length(merchant)::text || ':' || merchant || order_key, 'UTF8')), 1, 16), 'hex'
    )::uuid;

-- The tokens of the writes that would take a pruned key or version, or reopen a pruned order. It is
-- volatile, so it sees every prune that has committed by the time of its call.
create function writes_to_pruned(journal_write[]) returns bigint[] language plpgsql volatile
as $$
begin
    if not exists (select from pruned_orders) then
        return '{}';
    end if;
    return array(
        select write_token from unnest($1) as entry
        where (select true from pruned_keys where key_digest = entry.key_digest) or (
            select version >= entry.version or is_cancelled or payment_id is not null
            from pruned_orders where order_digest = order_digest(entry.merchant, entry.order_key)
        )
    );
end
$$;

-- Ends every commit, and returns `won`. A prune frees an order's versions and keys in the journal
-- only as it commits its guards, so a write that has just taken one of them is sure to see those.
create function confirm_writes(journal_write[], won bigint[]) returns bigint[] language plpgsql volatile
as $$
begin
    if writes_to_pruned($1) && won then
        raise sqlstate 'PO410' using message = 'a write met a pruned order or key';
    end if;
    return won;
end
$$;

-- Attempts and refunds with their details, which are fetched only if they are selected.
create view stored_attempts as
select *, case when details_version is not null then (
    select details from order_journal
    where (order_key, merchant, version) = (attempt.order_key, attempt.merchant, details_version)
) end as details
from payment_attempts as attempt;

create view stored_refunds as
select *, case when details_version is not null then (
    select details from order_journal
    where (order_key, merchant, version) = (refund.order_key, refund.merchant, details_version)
) end as details
from refunds as refund;

create type refund_read as (
    refund_id uuid, amount bigint, details_version integer, details text, record bytea
);

-- The next four views are for operators too, and docs/operations.md describes them.
create view payment_overview as
select
    merchant, payment_id, coalesce(order_id, order_key) as order_id, idempotency_key, status, saga_state,
    amount, currency, captured_amount, refunded_amount, provider, pg_payment_id,
    to_timestamp(('x' || left(replace(payment_id::text, '-', ''), 12))::bit(48)::bigint / 1000.0) as created_at,
    due_at, review_id, details::json
from stored_attempts;

create view refund_overview as
select merchant, refund_id, payment_id, order_key, status, amount, details::json from stored_refunds;

create view order_timeline as
select
    merchant, order_key, version, at, cause, note, payment_id, status, saga_state,
    coalesce(key, case when key_hint is not null then (
        select idempotency_key from payment_attempts
        where (merchant, payment_id) = (entry.merchant, entry.payment_id)
    ) end) as idempotency_key,
    details::json,
    array(
        select (array[
            'payment.action_required', 'payment.authorized', 'payment.completed', 'payment.failed',
            'payment.compensated', 'refund.succeeded', 'refund.failed', 'order.cancelled',
            'payment.reversed', 'dispute.opened', 'dispute.closed'
        ])[get_byte(event_types, place - 1) + 1]
        from generate_series(1, length(event_types)) as place
    ) as events
from order_journal as entry;

create view money_movements as
select
    merchant, order_key, coalesce(order_id, order_key) as order_id, position, at, payment_id, provider,
    currency, moved.kind, moved.refund_id, moved.dispute_id, moved.amount
from order_journal
cross join lateral (
    select 'CAPTURE', null::uuid, null::uuid, captured where captured is not null
    union all
    select * from unnest(movements) where movements is not null
) as moved (kind, refund_id, dispute_id, amount)
where position is not null;

create view movements_to_settle as
select moved.*, greatest(moved.at, books.closed_until) as booked_at
from merchant_books as books
join money_movements as moved on moved.merchant = books.merchant and moved.position >= books.unsettled_from
where moved.position > books.read_through or moved.at >= books.closed_until;

-- The payment that a provider knows by `reference`: its id, its provider_order_id or its digest.
create function payment_with_reference(merchants text[], reference uuid)
returns table (merchant text, order_key text, payment_id uuid, provider text)
language sql stable
as $$
    select merchant, order_key, payment_id, provider from payment_attempts
    where merchant = any($1) and payment_id = $2
    union all
    select merchant, order_key, payment_id, provider from payment_attempts where provider_order_id = $2
    union all
    select merchant, order_key, payment_id, provider from payment_attempts where pg_payment_digest = $2
    limit 1
$$;

-- A change that has events. `sequence` is that of its last.
create type change_with_events as (
    "position" bigint, order_key text collate "C", order_id text, sequence integer, at timestamptz,
    event_types bytea, events bytea, verbatim_events text[]
);

-- The changes that hold events after a place and below a horizon. It is a function for its
-- settings: stale statistics must not make each page sort the whole backlog.
create function event_page(text, bigint, text, integer, horizon bigint, size bigint)
returns setof change_with_events language sql stable
set enable_seqscan = off set enable_bitmapscan = off set enable_sort = off
as $$
    select position, order_key, order_id, sequence, at, event_types, events, verbatim_events
    from order_journal
    where merchant = $1 and event_types is not null and position >= $2 and position < horizon
        and (position, order_key, sequence) > ($2, $3, $4)
    order by position, order_key, sequence
    limit size
$$;

-- The change that holds one event, by merchant, order and sequence.
create function change_with_event(text, text, integer)
returns setof change_with_events language sql stable rows 1
set enable_seqscan = off set enable_sort = off
as $$
    select position, order_key, order_id, sequence, at, event_types, events, verbatim_events
    from order_journal
    where merchant = $1 and order_key = $2 and sequence >= $3
    order by version
    limit 1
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
        where position is not null
        union all
        select (
            select min(merchant) from order_journal
            where merchant > merchants.merchant and position is not null
        )
        from merchants
        where merchant is not null
    )
    select max((
        select max(position) from order_journal
        where merchant = merchants.merchant and position is not null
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
