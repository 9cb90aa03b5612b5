select count(*) from parked_orders
where endpoint = any($1) and next_sequence <= last_sequence and failures > 0
    and since <= now() - make_interval(secs => $2)
