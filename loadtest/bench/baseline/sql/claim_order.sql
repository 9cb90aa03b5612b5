INSERT INTO payment_attempts (id, merchant, order_id, amount, currency) VALUES ($1, $2, $3, $4, $5)
ON CONFLICT DO NOTHING
