select count(*) + (select count(*) from stranded_backlogs($1))
from parked_orders
where endpoint = any($1) and next_sequence <= last_sequence and failures > 0
    and since <= now() - make_interval(secs => $2)
