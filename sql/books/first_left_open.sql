select coalesce(min(position), $2) from movements_to_settle
where merchant = $1 and position <= $2 and booked_at >= $3
