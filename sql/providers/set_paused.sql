insert into provider_pauses (provider, paused) values ($1, $2)
on conflict (provider) do update set paused = excluded.paused
