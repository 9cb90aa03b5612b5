-- Follows journal.sql when a version or key may be taken.
where write_token <> all((select writes_to_pruned($1))::bigint[])
on conflict do nothing
