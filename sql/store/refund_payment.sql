select payment_id from refunds where merchant = $1 and refund_id = $2
