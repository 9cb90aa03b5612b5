with expired as (
    delete from relay_processes where alive_until < now() - interval '1 hour' and id <> $1
)
insert into relay_processes (id, endpoints, alive_until)
values ($1, $2, now() + interval '4 seconds')
on conflict (id) do update set endpoints = excluded.endpoints, alive_until = excluded.alive_until
