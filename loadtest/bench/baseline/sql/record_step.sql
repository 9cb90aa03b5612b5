UPDATE payment_attempts SET state = $2 WHERE id = $1
