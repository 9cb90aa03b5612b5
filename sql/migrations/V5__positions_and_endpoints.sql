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
