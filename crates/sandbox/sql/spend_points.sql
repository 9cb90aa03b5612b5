WITH taken AS (
    UPDATE shop.point_balances SET available = available - $3
    WHERE customer = $2 AND available >= $3
    RETURNING customer
)
INSERT INTO shop.point_history (payment_id, kind, customer, points)
SELECT $1, 'SPENT', customer, $3 FROM taken
