select prune_orders($1, $2)
