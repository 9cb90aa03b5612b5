select provider from settlements where merchant = $1 and day between $2 and $3
union
select provider from unsettled_movements where merchant = $1 and booked_at >= $4 and booked_at < $5
