select
    version, at, shown.cause, shown.note, shown.payment_id, shown.status::text, shown.saga_state::text,
    idempotency_key, case when shown.cause = 'cancel' then entry.details end as cancel_details,
    order_key, order_id, sequence, event_types, entry.events, verbatim_events
from order_journal as entry join order_timeline as shown using (merchant, order_key, version, at)
where merchant = $1 and order_key = $2 and version < $3
union all
select
    version, at, 'skip_delivery', format('event %s to %s, by %s: %s', sequence, endpoint, operator, note),
    null, null, null, null, null, order_key, null, sequence, null, null, null
from skipped_events
where merchant = $1 and order_key = $2 and version < $3
order by version desc, at desc
limit $4
