-- A new provider starts after the merchant's last reconciled day, or else after the day $2.
update merchant_providers
set reconciled_through = coalesce(
    (select max(reconciled_through) from merchant_providers where merchant = $1), $2
)
where merchant = $1 and reconciled_through is null
