-- Process $1 holds this lock for as long as it is connected, which shows the others that it runs.
-- The number spells "pays".
select
    clock_timestamp() as now,
    pg_try_advisory_lock_shared(x'70617973'::int, $1),
    array(
        select distinct objid from pg_locks
        where locktype = 'advisory' and classid = x'70617973'::int and objsubid = 2
            and database = (select oid from pg_database where datname = current_database())
    ) as processes,
    (select count from erasures) as erasures
