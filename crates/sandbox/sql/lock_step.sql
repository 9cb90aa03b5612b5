-- The update changes nothing. It locks a row that exists, waiting for a call that is creating it,
-- and returns that row as last committed.
INSERT INTO shop.steps AS step (service, step_id, payment_id, order_id)
VALUES ($1, $2, $3, $4)
ON CONFLICT (service, step_id) DO UPDATE SET state = step.state
RETURNING state, code, message
