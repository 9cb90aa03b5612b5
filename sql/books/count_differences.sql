select count(*) from differences where gone_at is null and acknowledged_at is null
