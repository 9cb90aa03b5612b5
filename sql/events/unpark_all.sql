delete from parked_orders where endpoint = $1
