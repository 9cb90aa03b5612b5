update skipped_events set note = '' where merchant = $1 and order_key = $2 and note <> ''
