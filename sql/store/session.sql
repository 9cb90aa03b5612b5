-- A commit that is acknowledged before it is on disk, and on any synchronous standby, would break
-- every promise. Set here, it also outlasts a reload of the server's configuration.
select set_config('synchronous_commit', case when wanted in ('off', 'local') then 'on' else wanted end, false)
from current_setting('synchronous_commit') as wanted;
-- Only a warning says that a commit's wait for the standby was cancelled.
set client_min_messages = warning;
-- At a stricter level, one order's lost race would fail its whole batch.
set default_transaction_isolation = 'read committed';
set jit = off;
set statement_timeout = '5s';
set idle_in_transaction_session_timeout = '30s';
-- Statements are prepared once, and their best plan depends on the filters given and on today's tables.
set plan_cache_mode = force_custom_plan;
