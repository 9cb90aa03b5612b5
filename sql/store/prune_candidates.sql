-- Follows old_payments.sql or old_terms.sql. A row that meets no order has a null `version`.
select age, order_key, history.*, (
    select true from unreadable_orders where order_key = page.order_key and merchant = $1
) is not null as is_unreadable
from page
cross join lateral (
    select
        max(version) as version,
        max(sequence) as sequence,
        coalesce(max(at) filter (where cause <> 'erase'), max(at)) as changed_at,
        max(position) filter (where event_types is not null) as event_position,
        max(position) filter (where captured is not null or movements is not null) as movement_position,
        max(at) filter (where captured is not null or movements is not null) as moved_at,
        sum(1000 + coalesce(octet_length(details), 0)) as bytes
    from order_journal
    where order_key = page.order_key and merchant = $1 and is_met
) as history
order by age
