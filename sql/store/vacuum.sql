-- Truncating would lock a table against checkouts. A role that may not vacuum gets only a warning.
vacuum (truncate false, index_cleanup on, parallel 0) order_journal, payment_attempts, refunds, disputes, orders
