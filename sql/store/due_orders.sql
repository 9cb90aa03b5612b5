-- One lane's due work, longest due first, after the row that ($4, $5) names.
select order_key, due_at, payment_id
from payment_attempts
where merchant || '' = $1 -- not the primary key, which would read the merchant's whole history
    and provider = $2 and saga_state = $3
    and due_at between $4 and $6
    and (due_at > $4 or payment_id > $5)
order by due_at, payment_id
limit $7
