-- Gives up part of endpoint $1's backlog: up to $4 parked orders, or else up to $4 unread changes.
-- Returns a row unless nothing was left.
with endpoint as (
    select *, coalesce(owed_through, last_event_position(merchant)) as owed
    from event_endpoints
    where id = $1
    for no key update
),
unparked as (
    delete from parked_orders
    where endpoint = $1 and order_key = any(array(
        select parked.order_key from endpoint, parked_orders as parked
        where parked.endpoint = $1
        limit $4
    ))
    returning order_key, next_sequence, last_sequence
),
unread as (
    select page.*
    from endpoint, event_page(
        merchant, endpoint.position, endpoint.order_key, endpoint.sequence, owed + 1, $4
    ) as page
    where not exists (select from unparked)
),
passed as (
    update event_endpoints
    set owed_through = endpoint.owed, position = last.position, order_key = last.order_key,
        sequence = last.sequence
    from endpoint, (
        select * from unread order by position desc, order_key collate "C" desc, sequence desc limit 1
    ) as last
    where event_endpoints.id = $1
),
skipped as (
    select order_key, generate_series(next_sequence, last_sequence) as sequence from unparked
    union all
    select unread.order_key, each_sequence
    from endpoint, unread,
        generate_series(unread.sequence - length(event_types) + 1, unread.sequence) as each_sequence
    where (unread.position, unread.order_key, each_sequence)
        > (endpoint.position, endpoint.order_key, endpoint.sequence)
),
noted as (
    insert into skipped_events (merchant, order_key, version, sequence, endpoint, operator, note)
    select
        merchant, skipped.order_key,
        (
            select max(version) from order_journal
            where merchant = endpoint.merchant and order_key = skipped.order_key
        ),
        skipped.sequence, label, $2, $3
    from endpoint, skipped
    -- After a crash, an event can be both parked and unread.
    where (
        select true from skipped_events as earlier
        where (earlier.merchant, earlier.order_key, earlier.sequence, earlier.endpoint)
            = (endpoint.merchant, skipped.order_key, skipped.sequence, label)
        limit 1
    ) is null
)
select where exists (select from unparked) or exists (select from unread)
