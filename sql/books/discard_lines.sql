delete from settlement_lines
where ctid = any(array(
    select ctid from settlement_lines
    where merchant = $1 and day > coalesce($2::date, '-infinity')
    limit 10000
))
