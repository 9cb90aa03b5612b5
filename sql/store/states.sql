select payment_id, state from payment_attempts where merchant = $1 and payment_id = any($2)
