-- With a null $1, every case.
select * from unreadable_orders where $1::uuid is null or review_id = $1 order by since limit $2
