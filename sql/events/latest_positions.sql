-- Each merchant's latest position below the horizon $2.
select name, (
    select position from order_journal
    where merchant = name and event_types is not null and position < $2
    order by position desc
    limit 1
)
from unnest($1::text[]) as name
