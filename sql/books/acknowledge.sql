update differences set acknowledged_at = now(), operator = $2, note = $3
where id = $1 and gone_at is null and acknowledged_at is null
returning id
