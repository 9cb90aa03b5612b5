with expired as (
    delete from relay_processes where alive_until < now() - interval '1 hour' and id <> $1
)
insert into relay_processes as stored (id, offered, alive_until)
values ($1, $2, now() + interval '4 seconds')
on conflict (id) do update set
    alive_until = excluded.alive_until,
    -- A long list is stored apart from its row, and is not written again if the stored one is kept.
    offered = case
        when stored.offered = excluded.offered then stored.offered else excluded.offered
    end
