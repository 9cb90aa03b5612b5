WITH released AS (DELETE FROM shop.reservations WHERE payment_id = $1 RETURNING sku, quantity)
UPDATE shop.stock SET available = available + released.quantity
FROM released WHERE stock.sku = released.sku
