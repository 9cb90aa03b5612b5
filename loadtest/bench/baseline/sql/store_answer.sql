UPDATE idempotency_keys SET status = $3, answer = $4 WHERE merchant = $1 AND key = $2
