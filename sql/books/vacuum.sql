vacuum (truncate false, index_cleanup on, parallel 0) settlement_lines, provider_transactions
