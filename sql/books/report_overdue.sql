-- The next run that gets through examines its subject, finds nothing, and so closes it.
insert into differences (id, subject, merchant, provider, kind, description, at)
values ($1, $1, $2, $3, 'not_reconciled', $4, now())
on conflict (id) do update set gone_at = null, description = excluded.description
