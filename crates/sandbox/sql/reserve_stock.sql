WITH taken AS (
    UPDATE shop.stock SET available = available - $3
    WHERE sku = $2 AND available >= $3
    RETURNING sku
)
INSERT INTO shop.reservations (payment_id, sku, quantity) SELECT $1, sku, $3 FROM taken
