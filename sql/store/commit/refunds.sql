insert into refunds (amount, details_version, refund_id, payment_id, merchant, order_key, status, record)
select amount, details_version, refund_id, payment_id, merchant, order_key, status, record
from unnest($rows::refund_write[])
where (write_token in (select write_token from won)) is true
on conflict (refund_id) do update
set details_version = excluded.details_version, status = excluded.status, record = excluded.record
