set enable_seqscan = off;
set enable_sort = off;
