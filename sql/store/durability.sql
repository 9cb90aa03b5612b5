-- Settings under which the database could lose what it said it had committed.
select warning
from (values
    (current_setting('fsync') = 'off',
        'fsync is off: a power cut can lose or corrupt payments'),
    ((select reset_val from pg_settings where name = 'synchronous_commit') in ('off', 'local'),
        'synchronous_commit is off or local: payonce turns it on for its own sessions'),
    (exists (select from pg_stat_replication) and current_setting('synchronous_standby_names') = '',
        'the standbys are asynchronous: failing over to one can lose payments, so reconcile afterwards')
) as checks (fails, warning)
where fails
