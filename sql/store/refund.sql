select refunds.order_key, refunds.state, attempt.state as attempt
from refunds join payment_attempts as attempt using (merchant, payment_id)
where merchant = $1 and refund_id = $2
