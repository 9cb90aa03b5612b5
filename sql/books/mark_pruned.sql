-- A change of time zone must not carry it into an open day.
update merchant_books
set pruned_through = greatest(pruned_through, least($2, closed_through)),
    pruned_until = greatest(pruned_until, least($3, closed_until))
where merchant = $1 and closed_until is not null
