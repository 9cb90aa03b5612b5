select
    (select count(*) from released_attempts) as payments,
    (select count(*) from released_journal) as changes,
    (select count(*) from released_refunds) as refunds,
    (select count(*) from released_orders) as terms
