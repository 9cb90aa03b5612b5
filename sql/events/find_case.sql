select from parked_orders where review_id = $1
