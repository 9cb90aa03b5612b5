select from parked_orders where endpoint = $1 limit 1
