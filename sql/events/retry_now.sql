update parked_orders set due_at = now() where review_id = $1 returning true
