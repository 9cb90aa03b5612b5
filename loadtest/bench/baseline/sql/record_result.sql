WITH attempt AS (
    UPDATE payment_attempts SET state = $2, pg_payment_id = $3 WHERE id = $1 RETURNING id
)
INSERT INTO events (payment_id, type, data) SELECT id, $4, $5 FROM attempt
