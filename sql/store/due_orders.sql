-- One merchant's due work, longest due first, after the row that ($2, $3) names.
select order_key, due_at, payment_id
from payment_attempts
where merchant || '' = $1 -- not the primary key, which would read the merchant's whole history
    and due_at between $2 and $4
    and (due_at > $2 or payment_id > $3)
    and (saga_state = 'COMPENSATING') = $5
order by due_at, payment_id
limit $6
