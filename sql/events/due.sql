-- Parked orders to try again, apart from those in $3. One with nothing left is unparked, and comes
-- back without an event.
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
select order_key, next_sequence, failures, case
    when next_sequence <= last_sequence then order_event($2, order_key, next_sequence)
end as event
from due
