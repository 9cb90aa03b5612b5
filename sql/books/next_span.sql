-- Where the next $4 rows after $2 end. Rows of one commit share a position, and stay together.
select max(position) from (
    select position from order_journal
    where merchant = $1 and position > $2 and position <= $3
        and (events is not null or movements is not null)
    order by position
    limit $4
) as span
