-- Sets 0.1.0's orders aside and makes their new tables. src/store/upgrade then copies them, and V6
-- completes the schema. From here on, every statement with which 0.1.0 would decide, deliver or
-- settle something fails, because a name that it uses is gone. tests/gateway/upgrade checks that.

lock table order_journal, payment_attempts, refunds, orders, relay_processes;

drop view unsettled_movements;
drop function outbox_page, order_event, order_id_as_spelled;
drop type journal_write, order_write, attempt_write, refund_write;
drop index one_request_per_key, order_journal_news, payment_attempts_due, payment_attempts_in_review,
    payment_attempts_unusual, payment_attempts_by_provider_order;

alter type movement rename to released_movement;
alter table order_journal rename to released_journal;
alter table payment_attempts rename to released_attempts;
alter table refunds rename to released_refunds;
alter table orders rename to released_orders;
alter index one_writer_per_version rename to released_journal_pkey;
alter index payment_attempts_pkey rename to released_attempts_pkey;
alter index one_live_attempt_per_order rename to released_attempts_live;
alter index payment_attempts_released rename to released_attempts_not_live;
alter index refunds_pkey rename to released_refunds_pkey;
alter index refunds_by_order rename to released_refunds_by_order;
alter index orders_pkey rename to released_orders_pkey;
alter table relay_processes rename column endpoints to offered;

-- A `record` holds what no column does; crates/core/src/stored has its format. Columns of a fixed
-- width come first, widest first, so that rows need no padding. An `order_id` is null where it
-- equals `order_key`, and a `details_version` is the journal row that has the `details`.

create type payment_status as enum (
    'AUTHORIZING', 'UNKNOWN', 'REQUIRES_ACTION', 'AUTHORIZED', 'CAPTURED', 'VOIDED', 'REFUNDED', 'FAILED'
);
create type saga_state as enum (
    'STARTED', 'ORDER_CREATED', 'PAYMENT_AUTHORIZED', 'INVENTORY_RESERVED', 'COMPLETED', 'FAILED',
    'COMPENSATING', 'COMPENSATED'
);
create type movement as (kind text, refund_id uuid, dispute_id uuid, amount bigint);

-- One row for each change to an order. It is the order's version guard, the owner of idempotency
-- keys, the timeline and the outbox at once. Only an erasure updates it.
create table order_journal (
    at timestamptz not null,
    write_token bigint not null, -- tells a writer whose reply was lost whether this row is its own
    position bigint, -- only with events or movements; see journal_horizon()
    captured bigint, -- the commonest movement; the rest are in `movements`
    version integer not null,
    sequence integer not null, -- of the order's latest event
    status payment_status,
    saga_state saga_state,
    key_hint integer, -- a digest of the key alone, for searches
    key_digest uuid, -- of the merchant, the key and its scope
    customer_digest uuid, -- of the merchant and the customer in `details`
    payment_id uuid,
    merchant text collate "C" not null,
    order_key text collate "C" not null,
    order_id text,
    cause text not null,
    note text,
    key text, -- null for a checkout, whose attempt has it
    details text, -- JSON: metadata, description, customerId and reason
    provider text, -- this and the currency are those of the movements
    currency text,
    movements movement[],
    event_types bytea, -- a byte for each event
    events bytea, -- their record
    verbatim_events text[], -- where the upgrade found events that no record would give
    constraint one_writer_per_version primary key (order_key, merchant, version)
);

create unique index one_request_per_key on order_journal (key_hint, key_digest) where key_hint is not null;
-- The last two conditions add no row. They serve a 0.1.0 process that is started again, which would
-- otherwise scan the journal twice for each merchant while it holds the migration lock.
create index order_journal_news on order_journal (merchant, position)
    where position is not null or events is not null or movements is not null;
create index order_journal_by_customer on order_journal (customer_digest, order_key)
    where customer_digest is not null;

-- Terms and cancellations. An order that was only ever checked out has no row here.
create table orders (
    details_version integer,
    cancel_details_version integer,
    revision uuid not null, -- a UUIDv7
    merchant text collate "C" not null,
    order_key text collate "C" not null,
    record bytea not null,
    primary key (order_key, merchant)
);

create index orders_by_age on orders (merchant, revision);

-- V6 names it payment_attempts. Until then, 0.1.0 must not take a missing row for a missing payment.
create table incomplete_attempts (
    amount bigint not null,
    captured_amount bigint not null,
    reserved_amount bigint not null, -- all refunds that have not failed
    refunded_amount bigint not null,
    due_at timestamptz,
    wake_at timestamptz, -- when a supervisor next takes it; see calls_in_flight
    status payment_status not null,
    saga_state saga_state not null,
    details_version integer,
    payment_id uuid not null, -- a UUIDv7, so the primary key also lists by time
    provider_order_id uuid, -- null where it equals payment_id
    pg_payment_digest uuid, -- only where the provider may name the payment by nothing else
    review_id uuid,
    live boolean not null, -- false once proven harmless; never for one that completed
    is_unusual boolean not null, -- false only while it is as a simple checkout leaves it
    has_refunds boolean not null,
    merchant text collate "C" not null,
    order_key text collate "C" not null,
    order_id text,
    idempotency_key text not null,
    provider text not null,
    currency text not null,
    pg_payment_id text,
    record bytea not null,
    constraint payment_attempts_pkey primary key (merchant, payment_id),
    constraint capture_within_amount check (captured_amount <= amount),
    constraint refunds_within_capture check (reserved_amount between 0 and captured_amount)
);

-- A simple checkout's result changes no column that these use, so it needs no new index entry.
create unique index one_live_attempt_per_order on incomplete_attempts (order_key, merchant) where live;
create index payment_attempts_released on incomplete_attempts (order_key, merchant) where not live;
create index payment_attempts_to_wake on incomplete_attempts (wake_at) where wake_at is not null;
create index payment_attempts_in_review on incomplete_attempts (review_id) where review_id is not null;
-- For lists by status. Its expression is one that the primary key cannot serve: without statistics,
-- the planner would take the two to cost the same.
create index payment_attempts_unusual on incomplete_attempts ((merchant || ''), payment_id) where is_unusual;
create index payment_attempts_by_provider_order on incomplete_attempts (provider_order_id)
    where provider_order_id is not null;
create index payment_attempts_by_pg_payment on incomplete_attempts (pg_payment_digest)
    where pg_payment_digest is not null;

-- Likewise, V6 names it refunds.
create table incomplete_refunds (
    amount bigint not null constraint refund_is_positive check (amount > 0),
    details_version integer,
    refund_id uuid constraint refunds_pkey primary key,
    payment_id uuid not null,
    merchant text collate "C" not null,
    order_key text collate "C" not null,
    status text not null,
    record bytea not null
);

create index refunds_by_payment on incomplete_refunds (payment_id);

-- Orders with a record that a process could not read. Each is a case in the review queue.
create table unreadable_orders (
    merchant text collate "C" not null,
    order_key text collate "C" not null,
    review_id uuid not null unique default gen_random_uuid(),
    since timestamptz not null default now(),
    primary key (order_key, merchant)
);

-- A commit passes its rows as arrays of these. They are apart from the tables' own row types so that
-- a later migration can add a column while older processes still run.
create type journal_write as (
    at timestamptz, write_token bigint, captured bigint, version integer, sequence integer,
    key_hint integer, key_digest uuid, customer_digest uuid, payment_id uuid, status text,
    saga_state text, merchant text, order_key text, order_id text, cause text, note text, key text,
    details text, provider text, currency text, movements movement[], event_types bytea, events bytea
);

create type attempt_write as (
    write_token bigint, amount bigint, captured_amount bigint, reserved_amount bigint,
    refunded_amount bigint, due_at timestamptz, wake_at timestamptz, details_version integer,
    payment_id uuid, provider_order_id uuid, pg_payment_digest uuid, review_id uuid, live boolean,
    is_unusual boolean, has_refunds boolean, status text, saga_state text, merchant text,
    order_key text, order_id text, idempotency_key text, provider text, currency text,
    pg_payment_id text, record bytea
);

create type refund_write as (
    write_token bigint, amount bigint, details_version integer, refund_id uuid, payment_id uuid,
    merchant text, order_key text, status text, record bytea
);

create type order_write as (
    write_token bigint, details_version integer, cancel_details_version integer, revision uuid,
    merchant text, order_key text, record bytea
);

-- For the copy alone.
create type upgraded_change as (entry journal_write, position bigint, verbatim_events text[]);
