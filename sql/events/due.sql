-- Parked orders to try again, apart from those in $3. One with nothing left is unparked.
with due as (
    select order_key, next_sequence, last_sequence, failures
    from parked_orders
    where endpoint = $1 and due_at > '-infinity' and due_at <= now() and order_key <> all($3)
    order by due_at
    limit $4
),
unparked as (
    delete from parked_orders
    where endpoint = $1 and order_key = any(array(select order_key from due))
        and next_sequence > last_sequence
)
select
    due.order_key, next_sequence, failures, next_sequence > last_sequence as is_unparked,
    order_id, sequence, at, event_types, events, verbatim_events
from due
left join lateral change_with_event($2, due.order_key, next_sequence) on true
