-- Adds about a megabyte to the journal and takes it back. A few rows would fit into pages that the
-- table already has, even on a full disk.
do $$
begin
    insert into order_journal (merchant, order_key, version, sequence, write_token, at, cause, note)
    select '', gen_random_uuid()::text, 0, 0, 0, now(), 'trial', repeat('x', 1000)
    from generate_series(1, 1000);
    raise sqlstate 'PO000';
exception when sqlstate 'PO000' then
    null;
end
$$
