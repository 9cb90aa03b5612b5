-- The endpoints $1 become the current rows of the lineages $2.
with made as (
    update event_endpoints as stored
    set lineage = new.lineage, is_current = true, is_removed = false, owed_through = null
    from unnest($1::uuid[], $2::uuid[]) as new (id, lineage)
    where stored.id = new.id
        and (stored.lineage <> new.lineage or not is_current or is_removed or owed_through is not null)
)
update event_endpoints
set is_current = is_current and lineage <> all($2), is_removed = true,
    owed_through = case
        when is_removed and owed_through is not null then owed_through
        else last_event_position(merchant)
    end
where id <> all($1) and (not is_removed or owed_through is null or (is_current and lineage = any($2)))
