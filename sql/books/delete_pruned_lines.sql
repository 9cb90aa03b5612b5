delete from settlement_lines
where ctid = any(array(
    select ctid from settlement_lines
    where merchant = $1 and day <= (select pruned_through from merchant_books where merchant = $1)
    limit 10000
))
