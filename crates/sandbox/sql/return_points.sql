-- The history only grows: a return is a row of its own.
WITH returned AS (
    INSERT INTO shop.point_history (payment_id, kind, customer, points)
    SELECT payment_id, 'RETURNED', customer, points
    FROM shop.point_history WHERE payment_id = $1 AND kind = 'SPENT'
    RETURNING customer, points
)
UPDATE shop.point_balances SET available = available + returned.points
FROM returned WHERE point_balances.customer = returned.customer
