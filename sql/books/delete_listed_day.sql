with unmarked as (delete from provider_days where provider = $1 and day = $2)
delete from provider_transactions
where ctid = any(array(
    select ctid from provider_transactions where provider = $1 and day = $2 limit 10000
))
