-- As journal_horizon(), but past transactions that have nothing to do with the journal. A commit
-- locks the journal before it gets its id, so one that holds its id without that lock either never
-- writes there or has just ended. Only a LATER statement is sure to see the second kind.
select shift + least(
    pg_snapshot_xmax(pg_current_snapshot())::text::bigint,
    (
        select min(running::text::bigint)
        from pg_snapshot_xip(pg_current_snapshot()) as running
        where running::xid::text not in (
            select unnest(array_agg(transactionid::text) filter (
                where locktype = 'transactionid' and mode = 'ExclusiveLock'
            ))
            from pg_locks
            group by virtualtransaction
            having bool_or(
                relation = 'order_journal'::regclass and mode = 'RowExclusiveLock'
                and database = (select oid from pg_database where datname = current_database())
            ) is not true
        )
    )
)
from journal_shift
