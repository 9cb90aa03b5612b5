-- A batch that lost writes nothing, and so waits for no disk or standby.
insert into calls_in_flight (look_at, id, merchant, payment_ids)
select * from unnest($rows::calls_write[]) where exists (select from won)
