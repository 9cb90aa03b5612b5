select
    order_key, merchant, version, sequence, at, cause, note, payment_id, status, saga_state, key_scope,
    key, events, movements, position
from released_journal
where (order_key, merchant) > ($1, $2) and ($3::text is null or (order_key, merchant) <= ($3, $4))
