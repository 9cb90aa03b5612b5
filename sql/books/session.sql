set statement_timeout = 0;
set work_mem = '32MB';
-- These tables grow by a day's rows at once, long before their statistics do.
set enable_seqscan = off;
set enable_bitmapscan = off;
-- Leaves the database's other cores to checkouts.
set max_parallel_workers_per_gather = 0;
-- Frees the lock soon after its holder's machine vanishes.
set tcp_keepalives_idle = 60;
