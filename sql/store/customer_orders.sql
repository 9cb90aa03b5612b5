select distinct order_key from order_journal
where customer_digest = $1 and order_key > $2
order by order_key
limit $3
