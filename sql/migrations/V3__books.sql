-- How far each merchant's books are closed. A movement is settled if its position is at most
-- `read_through` and its time is before `closed_until`; both only rise.
create table merchant_books (
    merchant text collate "C" primary key,
    closed_through date,
    closed_until timestamptz,
    read_through bigint not null default 0,
    unsettled_from bigint not null default 0 -- no unsettled movement has a lower position
);

-- Every provider that a merchant has been seen to offer or use. Money can move at a retired one.
create table merchant_providers (
    merchant text collate "C" not null,
    provider text collate "C" not null,
    reconciled_through date, -- by the daily run
    primary key (merchant, provider)
);

create view unsettled_movements as
select
    books.merchant, journal.position, journal.order_key, journal.at,
    greatest(journal.at, books.closed_until) as booked_at,
    moved.kind, moved.payment_id, moved.refund_id, moved.provider, moved.amount, moved.currency
from merchant_books as books
join order_journal as journal
    on journal.merchant = books.merchant and journal.position >= books.unsettled_from
cross join unnest(journal.movements) as moved
where journal.movements is not null
    and (journal.position > books.read_through or journal.at >= books.closed_until);

-- Lines of a day after `closed_through` are left from an interrupted run, and count for nothing.
create table settlement_lines (
    merchant text collate "C" not null,
    day date not null,
    at timestamptz not null,
    kind text not null,
    payment_id uuid not null,
    refund_id uuid,
    provider text not null,
    amount bigint not null,
    currency text not null,
    order_id text not null,
    fee bigint -- null where the provider's list did not say
);

create index settlement_lines_by_day on settlement_lines (merchant, day);

create table settlements (
    merchant text collate "C" not null,
    day date not null,
    provider text not null,
    currency text not null,
    captures bigint not null,
    refunds bigint not null,
    captured numeric not null,
    refunded numeric not null, -- less reversals
    known_fees numeric not null,
    unknown_fees bigint not null, -- how many lines have none
    closed_at timestamptz not null default now(),
    primary key (merchant, day, provider, currency)
);

create index settlements_by_day on settlements (day);

-- Our copy of each provider's list, fetched a UTC day at a time.
create table provider_transactions (
    provider text collate "C" not null,
    day date not null,
    merchant text collate "C", -- null for a payment that is not ours
    subject uuid not null, -- our payment id, or a digest of the reference
    reference text not null,
    kind text not null,
    refund_id uuid,
    order_id text,
    amount bigint not null,
    fee bigint,
    currency text not null,
    at timestamptz not null
);

create index provider_transactions_by_day on provider_transactions (provider, day);
create index provider_transactions_by_subject on provider_transactions (subject);

-- The days whose copy is whole.
create table provider_days (
    provider text collate "C" not null,
    day date not null,
    listed_at timestamptz not null,
    primary key (provider, day)
);

create table differences (
    id uuid primary key, -- a digest of what differs, so that every run finds the same one
    provider text not null,
    subject uuid not null,
    merchant text collate "C",
    order_id text,
    payment_id uuid,
    kind text not null,
    description text not null,
    at timestamptz not null,
    found_at timestamptz not null default now(),
    gone_at timestamptz,
    acknowledged_at timestamptz,
    operator text,
    note text
);

create index differences_by_subject on differences (subject);
create index differences_open on differences (found_at)
    where gone_at is null and acknowledged_at is null;

-- Payments that were in flight when they were compared, and so are compared again by the next run.
create table undecided_payments (
    merchant text collate "C" not null,
    payment_id uuid not null,
    provider text not null,
    primary key (merchant, payment_id)
);

-- Only a UUID's key can differ from its order id. The state is not parsed, since PostgreSQL refuses
-- some of the JSON that it may hold.
create function order_id_as_spelled(order_key text, attempt_state text) returns text
    language sql immutable
    return case
        when lower(substr(attempt_state, strpos(attempt_state, '"orderId":"') + 11, 36) collate "C") = order_key
        then substr(attempt_state, strpos(attempt_state, '"orderId":"') + 11, 36)
        else order_key
    end;
