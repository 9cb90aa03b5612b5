select * from stranded_backlogs($1) where lineage = coalesce($2, lineage) order by since limit $3
