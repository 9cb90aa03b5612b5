insert into merchant_books (merchant) select unnest($1::text[]) on conflict do nothing
