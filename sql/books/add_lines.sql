insert into settlement_lines (
    merchant, day, at, kind, payment_id, refund_id, provider, amount, currency, order_id, fee,
    fee_currency, dispute_id
)
select $1, * from unnest(
    $2::date[], $3::timestamptz[], $4::text[], $5::uuid[], $6::uuid[], $7::text[], $8::bigint[],
    $9::text[], $10::text[], $11::bigint[], $12::text[], $13::uuid[]
)
