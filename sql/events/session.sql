-- All that the relay writes is progress, and a crash that loses its tail only repeats deliveries.
set synchronous_commit = off;
set plan_cache_mode = force_custom_plan;
set enable_seqscan = off;
set enable_sort = off;
