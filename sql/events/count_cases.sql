select count(*) from parked_orders
where endpoint = any($1) and failures > 0 and since <= now() - make_interval(secs => $2)
