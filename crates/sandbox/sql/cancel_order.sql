UPDATE shop.orders SET cancelled = true WHERE payment_id = $1
