-- The last day with a pruned order's transaction, and its end. Lines through that day are deleted.
alter table merchant_books add column pruned_through date, add column pruned_until timestamptz;

-- A provider goes on listing pruned payments, which must not look like payments that we lack. Most
-- are told by their time and by the form of their reference, a UUID of version 7 or 8. The hour
-- allows for the provider's clock.
create function looks_pruned(reference text, at timestamptz, pruned_until timestamptz) returns boolean
    language sql stable
    return (at < pruned_until + interval '1 hour' and reference ~* '^[0-9a-f]{8}-?[0-9a-f]{4}-?[78]') is true;

-- The rest: the few transactions of pruned orders that looks_pruned() would miss.
create table pruned_transactions (
    at timestamptz not null,
    reference text collate "C" not null,
    primary key (reference, at)
);

-- Only a UUID's key differs from its order id.
create function order_key_of(order_id text) returns text language sql immutable
    return case
        when order_id ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' then lower(order_id) else order_id
    end;

create index differences_by_order on differences (order_key_of(order_id));

-- The next two are the parts of prune_orders() that belong to the books and to events.
create function prune_from_books(owner text, order_keys text[], payment_ids uuid[]) returns void
language plpgsql as $$
declare
    subjects uuid[];
begin
    with closed as (
        delete from differences where order_key_of(order_id) = any(order_keys) and merchant = owner
        returning subject
    )
    select payment_ids || array_agg(subject) into subjects from closed;

    with listed as (delete from provider_transactions where subject = any(subjects) returning at, reference)
    insert into pruned_transactions (at, reference)
    select at, reference from listed
    where not looks_pruned(reference, at, (select max(pruned_until) from merchant_books))
    on conflict do nothing;
end
$$;

create function prune_from_events(owner text, order_keys text[]) returns void
language plpgsql as $$
begin
    delete from skipped_events where merchant = owner and order_key = any(order_keys);
    -- An endpoint's former names and addresses keep their copies of its backlog.
    delete from parked_orders
    where endpoint = any(array(select id from event_endpoints where merchant = owner))
        and order_key = any(order_keys);
end
$$;

-- `version` is the one that the prune takes, and `payment_ids` are all of the order's attempts.
create type prune_write as (
    order_key text, version integer, sequence integer, is_cancelled boolean, payment_id uuid,
    amount bigint, currency text, changed_at timestamptz, payment_ids uuid[]
);

-- Prunes those of a merchant's orders whose next version is still free, and returns how many. One
-- call is one transaction, so a client that freezes or dies holds no lock and leaves nothing half done.
create function prune_orders(owner text, writes prune_write[]) returns integer
language plpgsql
set enable_seqscan = off set enable_hashjoin = off set enable_mergejoin = off
-- Events wait for this transaction, so it must not wait long for another.
set lock_timeout = '1s'
as $$
declare
    won text[];
    payments uuid[];
begin
    -- Before the transaction gets its id; see journal_horizon().
    lock table order_journal in row exclusive mode;
    with claimed as (
        insert into order_journal (at, write_token, version, sequence, merchant, order_key, cause)
        select now(), 0, version, sequence, owner, order_key, 'prune'
        from unnest(writes) as entry
        -- The next version of an order that is pruned already is free too.
        where (
            select true from order_journal
            where (order_key, merchant, version) = (entry.order_key, owner, entry.version - 1)
        )
        on conflict do nothing
        returning order_key
    )
    select array_agg(order_key) into won from claimed;
    if won is null then
        return 0;
    end if;
    writes := array(select entry from unnest(writes) as entry where order_key = any(won));
    payments := array(select unnest(payment_ids) from unnest(writes));

    insert into pruned_orders (order_digest, version, sequence, is_cancelled, payment_id, amount, currency)
    select order_digest(owner, order_key), version, sequence, is_cancelled, payment_id, amount, currency
    from unnest(writes)
    on conflict (order_digest) do update set
        version = excluded.version, sequence = excluded.sequence, is_cancelled = excluded.is_cancelled,
        payment_id = excluded.payment_id, amount = excluded.amount, currency = excluded.currency;

    with history as (
        delete from order_journal where order_key = any(won) and merchant = owner returning key_digest
    )
    insert into pruned_keys (key_digest)
    select key_digest from history where key_digest is not null
    on conflict do nothing;

    insert into prunings (merchant, pruned_through)
    select owner, max(changed_at) from unnest(writes)
    on conflict (merchant) do update
    set pruned_through = greatest(prunings.pruned_through, excluded.pruned_through);

    delete from refunds where payment_id = any(payments);
    delete from disputes where payment_id = any(payments);
    delete from payment_attempts where merchant = owner and payment_id = any(payments);
    delete from orders where order_key = any(won) and merchant || '' = owner; -- not the index by age
    perform prune_from_events(owner, won), prune_from_books(owner, won, payments);
    return cardinality(won);
end
$$;
