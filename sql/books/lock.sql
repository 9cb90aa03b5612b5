-- Held until the connection closes. The number spells "paybooks".
select pg_try_advisory_lock(x'706179626f6f6b73'::bigint)
