-- With a null $1, every open one.
select id, merchant, order_id, payment_id, kind, description, found_at, provider, subject, at
from differences
where gone_at is null and acknowledged_at is null and ($1::uuid is null or id = $1)
order by found_at
limit $2
