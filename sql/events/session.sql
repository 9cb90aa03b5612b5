set plan_cache_mode = force_custom_plan;
set enable_seqscan = off;
set enable_sort = off;
