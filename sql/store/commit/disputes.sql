insert into disputes (amount, respond_by, dispute_id, payment_id, merchant, order_key, status, currency)
select amount, respond_by, dispute_id, payment_id, merchant, order_key, status, currency
from unnest($rows::dispute_write[])
where (write_token in (select write_token from won)) is true
on conflict (dispute_id) do update
set amount = excluded.amount, respond_by = excluded.respond_by, status = excluded.status
