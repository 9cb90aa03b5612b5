select listed_at from provider_days where provider = $1 and day = $2
