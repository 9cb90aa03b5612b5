select merchant from merchant_providers where provider = $1
