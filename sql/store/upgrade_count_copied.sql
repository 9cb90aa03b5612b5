select
    (select count(*) from incomplete_attempts) as payments,
    (select count(*) from order_journal) as changes,
    (select count(*) from incomplete_refunds) as refunds,
    (select count(*) from orders) as terms
