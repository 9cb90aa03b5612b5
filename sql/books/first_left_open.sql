select coalesce(min(position), $2) from unsettled_movements
where merchant = $1 and position <= $2 and booked_at >= $3
