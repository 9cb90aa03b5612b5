-- $1: {"stock": {sku: count}, "coupons": {code: uses}, "points": {customer: points}}
WITH new_stock AS (
    INSERT INTO shop.stock AS had
    SELECT key, value::bigint, value::bigint FROM jsonb_each_text($1::jsonb -> 'stock')
    ON CONFLICT (sku) DO UPDATE
    SET supplied = had.supplied + excluded.supplied, available = had.available + excluded.available
), new_coupons AS (
    INSERT INTO shop.coupons AS had
    SELECT key, value::bigint, value::bigint FROM jsonb_each_text($1 -> 'coupons')
    ON CONFLICT (code) DO UPDATE
    SET supplied = had.supplied + excluded.supplied, available = had.available + excluded.available
)
INSERT INTO shop.point_balances AS had
SELECT key, value::bigint, value::bigint FROM jsonb_each_text($1 -> 'points')
ON CONFLICT (customer) DO UPDATE
SET supplied = had.supplied + excluded.supplied, available = had.available + excluded.available
