-- Where the next $4 rows after $2 end. Rows of one commit share a position, and stay together.
select max(position) from (
    select position from order_journal
    where merchant = $1 and position > $2 and position <= $3
    order by position
    limit $4
) as span
