WITH refund AS (
    UPDATE refunds SET status = 'SUCCEEDED' WHERE id = $1 RETURNING payment_id
)
INSERT INTO events (payment_id, type, data) SELECT payment_id, 'refund.succeeded', $2 FROM refund
