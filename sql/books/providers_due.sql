select provider, reconciled_through from merchant_providers
where merchant = $1 and reconciled_through < $2
order by provider
