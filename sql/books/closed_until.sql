select closed_until, read_through from merchant_books where merchant = $1 and closed_until is not null
