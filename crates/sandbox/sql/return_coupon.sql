WITH returned AS (DELETE FROM shop.redemptions WHERE payment_id = $1 RETURNING code)
UPDATE shop.coupons SET available = available + 1
FROM returned WHERE coupons.code = returned.code
