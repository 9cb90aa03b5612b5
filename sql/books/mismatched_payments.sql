-- Payments whose movements in a period are not the same on both sides. Most are harmless, as when
-- the two sides date a capture on either side of midnight; the payment's whole history tells.
-- The open days, from $7 on, are compared by themselves, as a statement needs.
select distinct subject from (
    select payment_id as subject, kind, amount, currency, false as is_open, 1 as side
    from settlement_lines
    where merchant = $1 and provider = $2 and day between $3 and $4
        and day <= (select closed_through from merchant_books where merchant = $1)
    union all
    select payment_id, kind, amount, currency, true, 1
    from movements_to_settle
    where merchant = $1 and provider = $2 and booked_at >= $5 and booked_at < $6
    union all
    select subject, kind, amount, currency, at >= $7, -1
    from provider_transactions
    where provider = $2 and (merchant = $1 or merchant is null) and at >= $5 and at < $6
        and kind <> 'NO_PAYMENT'
        and day between ($5 at time zone 'UTC')::date and ($6 at time zone 'UTC')::date
) as both_sides
group by subject, kind, amount, currency, is_open
having sum(side) <> 0
order by subject
