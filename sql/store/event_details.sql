-- The details that some changes' events show, in the order asked. $4 numbers the changes. It ends
-- with the change that brings them to $5 bytes; a length is known without fetching the value.
select details, is_found
from (
    select place, details, is_found is not null as is_found, sum(octet_length(details)) over (
        order by change range between unbounded preceding and 1 preceding
    ) as bytes_before
    from unnest($1::text[], $2::text[], $3::integer[], $4::integer[])
        with ordinality as wanted (merchant, order_key, version, change, place)
    left join lateral (
        select details, true as is_found from order_journal
        where (order_key, merchant, version) = (wanted.order_key, wanted.merchant, wanted.version)
        limit 1
    ) as entry on true
) as measured
where coalesce(bytes_before, 0) < $5
order by place
