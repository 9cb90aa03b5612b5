-- The next successful run examines this case's subject, finds no difference, and closes the case.
insert into differences (id, subject, merchant, provider, kind, description, at)
values ($1, $1, $2, $3, 'not_reconciled', $4, now())
on conflict (id) do update set gone_at = null, description = excluded.description
