select merchant, provider, saga_state, min(due_at) as since
from payment_attempts
where due_at between $1 and $2 and (saga_state = 'COMPENSATING') = $3
group by merchant, provider, saga_state
