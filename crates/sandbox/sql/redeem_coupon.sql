WITH taken AS (
    UPDATE shop.coupons SET available = available - 1
    WHERE code = $2 AND available >= 1
    RETURNING code
)
INSERT INTO shop.redemptions (payment_id, code) SELECT $1, code FROM taken
