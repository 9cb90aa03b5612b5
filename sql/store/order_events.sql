-- All of one order's changes that have events, as change_with_events.
select position, order_key, order_id, sequence, at, event_types, events, verbatim_events
from order_journal
where merchant || '' = $1 -- not by position, which holds all of the merchant's history
    and order_key = $2 and event_types is not null
