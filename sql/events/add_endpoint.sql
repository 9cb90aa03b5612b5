-- A new endpoint starts after its merchant's last event below the horizon $6.
insert into event_endpoints (id, merchant, name, address, label, position, order_key, sequence)
select $1, $2::text, $3, $4, $5, position, order_key, sequence
from (
    (
        select position, order_key, sequence from order_journal
        where merchant = $2::text and event_types is not null and position < $6
        order by position desc
        fetch first row with ties
    )
    union all
    select 0, '', 0
) as latest
order by position desc, order_key desc, sequence desc
limit 1
