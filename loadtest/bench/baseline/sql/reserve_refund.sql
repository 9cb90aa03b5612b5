WITH reserved AS (
    UPDATE payment_attempts SET refunded = refunded + $4
    WHERE id = $2 AND merchant = $3 AND state = 'COMPLETED' AND refunded + $4 <= amount
    RETURNING id
)
INSERT INTO refunds (id, payment_id, amount) SELECT $1, id, $4 FROM reserved
