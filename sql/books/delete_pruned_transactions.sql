-- Those that no longer need a row to be told from payments that we lack.
delete from pruned_transactions
where looks_pruned(reference, at, (select max(pruned_until) from merchant_books))
