-- Replaces what is known of the subjects $3, and returns the differences that were acknowledged.
with gone as (
    update differences set gone_at = now()
    where subject = any($3) and provider = $2 and gone_at is null and id <> all($5)
),
decided as (
    delete from undecided_payments
    where merchant = $1 and payment_id = any($3) and payment_id <> all($4)
),
undecided as (
    insert into undecided_payments (merchant, payment_id, provider)
    select $1, unnest($4::uuid[]), $2
    on conflict do nothing
),
found as (
    insert into differences (
        provider, id, subject, merchant, order_id, payment_id, kind, description, at
    )
    select $2, * from unnest(
        $5::uuid[], $6::uuid[], $7::text[], $8::text[], $9::uuid[], $10::text[], $11::text[],
        $12::timestamptz[]
    )
    on conflict (id) do update set gone_at = null, found_at = now()
        where differences.gone_at is not null
)
select id, operator, note from differences where id = any($5) and acknowledged_at is not null
