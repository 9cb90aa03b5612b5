insert into provider_days (provider, day, listed_at) values ($1, $2, $3)
