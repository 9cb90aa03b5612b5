UPDATE shop.steps
SET state = $3, code = $4, message = $5, changed_at = clock_timestamp()
WHERE service = $1 AND step_id = $2
