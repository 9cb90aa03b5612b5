update provider_transactions set fee = listed.fee
from unnest($2::text[], $3::bigint[]) as listed (id, fee)
where transaction_id = listed.id and provider || '' = $1 -- not the index by day
    and provider_transactions.fee is distinct from listed.fee
