INSERT INTO shop.orders (payment_id, order_id, amount, currency) VALUES ($1, $2, $3, $4)
