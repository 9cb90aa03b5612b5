-- A new endpoint starts after its merchant's last event below the horizon $4.
insert into event_endpoints (id, merchant, label, position, order_key, sequence)
select
    new.id, new.merchant, new.label,
    coalesce(last.position, 0), coalesce(last.order_key, ''), coalesce(last.sequence, 0)
from unnest($1::uuid[], $2::text[], $3::text[]) as new (id, merchant, label)
left join lateral (
    select * from (
        select position, order_key, sequence from order_journal
        where merchant = new.merchant and events is not null and position < $4
        order by position desc
        fetch first row with ties
    ) as latest
    order by order_key desc, sequence desc
    limit 1
) as last on true
order by new.id
on conflict do nothing
