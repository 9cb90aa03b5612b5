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
