-- Covers a case that journal_shift cannot detect: we return to a server that kept running while
-- another copy of the database was in use. A restore begins with every process stopped, so the lock
-- is then free. Without it, a commit in flight under the old shift would land below the new horizon.
do $$
begin
    lock table order_journal in share mode nowait;
    -- A standby that is away must not keep the lock held. Any later commit brings this one to it.
    set local synchronous_commit = local;
    -- Positions that are ahead of the clock would leap further ahead at every start.
    update journal_clock set server_started_at = null
    where extract(epoch from clock_timestamp()) * 1e9
        > shift + pg_snapshot_xmax(pg_current_snapshot())::text::bigint;
    perform rebase_positions();
exception when lock_not_available then
    null;
end
$$
