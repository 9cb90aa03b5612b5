-- With a null $1, every open case.
select merchant, state, refunds from attempts_with_refunds
where review_id is not null and ($1::uuid is null or review_id = $1)
order by review_id
limit $2
