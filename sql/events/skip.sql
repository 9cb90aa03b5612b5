with skipped as (
    update parked_orders
    set next_sequence = next_sequence + 1, review_id = default, since = now(), failures = 0,
        last_error = null, due_at = now()
    where review_id = $1
    returning endpoint, order_key, next_sequence - 1 as sequence
)
insert into skipped_events (merchant, order_key, version, sequence, endpoint, operator, note)
select
    owner.merchant, skipped.order_key,
    (
        select max(version) from order_journal
        where merchant = owner.merchant and order_key = skipped.order_key
    ),
    skipped.sequence, label, $2, $3
from skipped join event_endpoints as owner on id = endpoint
returning true
