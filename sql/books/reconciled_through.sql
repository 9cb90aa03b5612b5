select merchant, provider, reconciled_through from merchant_providers where reconciled_through is not null
