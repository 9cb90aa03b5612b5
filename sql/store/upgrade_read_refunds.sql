select * from released_refunds
where (order_key, merchant) > ($1, $2) and ($3::text is null or (order_key, merchant) <= ($3, $4))
