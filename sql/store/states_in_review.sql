select review_id, state from payment_attempts where review_id > $1 order by review_id limit $2
