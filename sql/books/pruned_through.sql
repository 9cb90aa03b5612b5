select pruned_through from merchant_books where merchant = $1 and pruned_through is not null
