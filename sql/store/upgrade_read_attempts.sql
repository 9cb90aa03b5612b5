-- One half for each of the two indexes by order.
select * from released_attempts
where live
    and (order_key, merchant) > ($1, $2) and ($3::text is null or (order_key, merchant) <= ($3, $4))
union all
select * from released_attempts
where not live
    and (order_key, merchant) > ($1, $2) and ($3::text is null or (order_key, merchant) <= ($3, $4))
