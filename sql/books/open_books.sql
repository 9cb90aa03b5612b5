-- $1 and $2 pair each merchant with each provider that it offers.
with books as (
    insert into merchant_books (merchant) select unnest($1::text[]) on conflict do nothing
)
insert into merchant_providers (merchant, provider)
select * from unnest($1::text[], $2::text[])
on conflict do nothing
