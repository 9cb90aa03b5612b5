select order_key, merchant from released_journal
where (order_key, merchant) > ($1, $2)
order by order_key, merchant
offset $3
limit 1
