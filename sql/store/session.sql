-- A commit that is acknowledged before it is on disk would break every promise.
select set_config('synchronous_commit', 'on', false) where current_setting('synchronous_commit') = 'off';
-- At a stricter level, one order's lost race would fail its whole batch.
set default_transaction_isolation = 'read committed';
set jit = off;
set statement_timeout = '5s';
set idle_in_transaction_session_timeout = '30s';
