select version, at, cause, note, payment_id, status, saga_state, key, events
from order_journal
where merchant = $1 and order_key = $2 and version < $3
union all
select version, at, 'skip_delivery',
    format('event %s to %s, by %s: %s', sequence, endpoint, operator, note),
    null, null, null, null, null
from skipped_events
where merchant = $1 and order_key = $2 and version < $3
order by version desc, at desc
limit $4
