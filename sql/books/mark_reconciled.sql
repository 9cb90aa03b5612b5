update merchant_books set reconciled_through = $2 where merchant = $1
