select version, at, cause, note, payment_id, status, saga_state, key, events
from order_journal
where merchant = $1 and order_key = $2 and version < $3
order by version desc
limit $4
