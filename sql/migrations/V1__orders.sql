-- `state` columns hold JSON as text: jsonb would refuse some of what providers send, and would not
-- keep a final answer byte for byte. The other columns repeat what constraints and searches need.
-- Indexes begin with the column that tells rows apart, which halves the comparisons of an insert.

create type movement as (
    kind text, -- CAPTURE, REFUND or REFUND_REVERSAL
    payment_id uuid,
    refund_id uuid,
    provider text,
    amount bigint,
    currency text
);

-- One row for each change to an order, never updated or deleted. It is the order's version guard,
-- the owner of idempotency keys, the timeline and the outbox at once.
create table order_journal (
    merchant text collate "C" not null,
    order_key text collate "C" not null,
    version integer not null,
    sequence integer not null, -- of the order's latest event
    write_token uuid not null, -- tells a writer whose reply was lost whether this row is its own
    at timestamptz not null,
    cause text not null,
    note text,
    payment_id uuid,
    status text,
    saga_state text,
    key_scope text collate "C",
    key text collate "C",
    events text[],
    movements movement[],
    position bigint not null, -- see journal_horizon()
    constraint one_writer_per_version primary key (order_key, merchant, version)
);

create unique index one_request_per_key on order_journal (key, merchant, key_scope)
    where key is not null;

create index order_journal_news on order_journal (merchant, position)
    where events is not null or movements is not null;

-- A position is the writing transaction's id plus this shift, which keeps positions rising when a
-- dump is restored into a cluster whose transaction ids start again.
create table journal_clock (
    shift bigint not null,
    only_row boolean primary key default true check (only_row)
);
insert into journal_clock (shift) values (0);

-- Every row with a position below this has committed or never will, so a reader that stays below
-- it skips nothing.
create function journal_horizon() returns bigint language sql stable
    return (select pg_snapshot_xmin(pg_current_snapshot())::text::bigint + shift from journal_clock);

-- Terms and cancellations. An order that was only ever checked out has no row here.
create table orders (
    merchant text collate "C" not null,
    order_key text collate "C" not null,
    state text not null,
    primary key (order_key, merchant)
);

create table payment_attempts (
    merchant text collate "C" not null,
    payment_id uuid not null, -- a UUIDv7, so the primary key also lists by time
    order_key text collate "C" not null,
    live boolean not null, -- false once proven harmless; never for one that completed
    status text not null,
    saga_state text not null,
    provider text not null,
    provider_order_id uuid, -- null where it equals payment_id
    currency text not null,
    amount bigint not null,
    captured_amount bigint not null,
    reserved_amount bigint not null, -- all refunds that have not failed
    due_at timestamptz,
    review_id uuid,
    state text not null,
    primary key (merchant, payment_id),
    constraint capture_within_amount check (captured_amount <= amount),
    constraint refunds_within_capture check (reserved_amount between 0 and captured_amount)
) with (
    -- Each checkout leaves a dead entry in the index of due work, however large the table is.
    autovacuum_vacuum_scale_factor = 0.05,
    autovacuum_vacuum_threshold = 10000,
    -- A saga rewrites its row at every step, and would compress it each time.
    toast_tuple_target = 8160
);

create unique index one_live_attempt_per_order on payment_attempts (order_key, merchant) where live;
create index payment_attempts_released on payment_attempts (order_key, merchant) where not live;
create index payment_attempts_due on payment_attempts (due_at) where due_at is not null;
create index payment_attempts_in_review on payment_attempts (review_id) where review_id is not null;
-- For lists by status. The simplest checkout never enters it. Its expression is one that the primary
-- key cannot serve: without statistics, the planner would take the two to cost the same.
create index payment_attempts_unusual on payment_attempts ((merchant || ''), payment_id)
    where status not in ('AUTHORIZING', 'CAPTURED') or saga_state not in ('ORDER_CREATED', 'COMPLETED');
create index payment_attempts_by_provider_order on payment_attempts (provider_order_id)
    where provider_order_id is not null;

create table refunds (
    merchant text collate "C" not null,
    refund_id uuid not null,
    payment_id uuid not null,
    order_key text collate "C" not null,
    status text not null,
    amount bigint not null constraint refund_is_positive check (amount > 0),
    state text not null,
    primary key (refund_id)
);

create index refunds_by_order on refunds (order_key, merchant);

-- A group commit passes its rows as arrays of these. They are apart from the tables' own row types
-- so that a later migration can add a column while older processes still run.
create type journal_write as (
    merchant text, order_key text, version integer, sequence integer, write_token uuid,
    at timestamptz, cause text, note text, payment_id uuid, status text, saga_state text,
    key_scope text, key text, events text[], movements movement[]
);

create type order_write as (write_token uuid, merchant text, order_key text, state text);

create type attempt_write as (
    write_token uuid, merchant text, payment_id uuid, order_key text, live boolean, status text,
    saga_state text, provider text, provider_order_id uuid, currency text, amount bigint,
    captured_amount bigint, reserved_amount bigint, due_at timestamptz, review_id uuid, state text
);

create type refund_write as (
    write_token uuid, merchant text, refund_id uuid, payment_id uuid, order_key text, status text,
    amount bigint, state text
);
