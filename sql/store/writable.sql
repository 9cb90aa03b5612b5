select
    not pg_is_in_recovery() and current_setting('transaction_read_only') = 'off' as may_write,
    -- A commit waits for a synchronous standby past any timeout, and even after its client has gone.
    exists (
        select from pg_stat_activity
        where wait_event = 'SyncRep' and query_start < now() - interval '5s'
    ) as is_stalled
