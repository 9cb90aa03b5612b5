select payment_id from undecided_payments where merchant = $1 and payment_id = any($2)
