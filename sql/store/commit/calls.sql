insert into calls_in_flight (look_at, id, merchant, payment_ids) select * from unnest($rows::calls_write[])
