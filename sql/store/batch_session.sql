-- These connections run the same few statements for good, and each reaches its rows by key. A plan
-- made while a table was empty must not scan it once it is large.
set plan_cache_mode = force_generic_plan;
set enable_seqscan = off;
set enable_bitmapscan = off;
set lock_timeout = '300ms';
-- With large metadata, the default method would take more time than all the rest.
select set_config(name, 'lz4', false) from pg_settings
where name = 'default_toast_compression' and 'lz4' = any(enumvals);
