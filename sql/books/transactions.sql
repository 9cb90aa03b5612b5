select subject, reference, kind, refund_id, order_id, amount, fee, fee_currency, currency, at
from provider_transactions
where subject = any($2) and provider || '' = $1 -- not the index by day, which would read it all
    and kind <> 'NO_PAYMENT'
order by at, amount
