update differences set note = '' where order_key_of(order_id) = $2 and merchant = $1 and note <> ''
