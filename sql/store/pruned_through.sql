select pruned_through from prunings where merchant = $1
