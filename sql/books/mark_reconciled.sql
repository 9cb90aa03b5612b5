update merchant_providers set reconciled_through = $3 where merchant = $1 and provider = $2
