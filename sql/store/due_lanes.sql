select merchant, provider, saga_state::text, min(wake_at) as since
from payment_attempts
where wake_at between $1 and $2 and (saga_state = 'COMPENSATING') = $3
group by merchant, provider, saga_state
