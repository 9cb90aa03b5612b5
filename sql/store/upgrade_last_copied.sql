-- Orders are copied whole and in this order. One whose journal an operator has deleted still has
-- its other rows.
(select order_key, merchant from order_journal order by 1 desc, 2 desc limit 1)
union all
(select order_key, merchant from incomplete_attempts where live order by 1 desc, 2 desc limit 1)
union all
(select order_key, merchant from incomplete_attempts where not live order by 1 desc, 2 desc limit 1)
union all
(select order_key, merchant from orders order by 1 desc, 2 desc limit 1)
order by 1 desc, 2 desc
limit 1
