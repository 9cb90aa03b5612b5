insert into orders (details_version, cancel_details_version, revision, merchant, order_key, record)
select details_version, cancel_details_version, revision, merchant, order_key, record
from unnest($rows::order_write[])
where (write_token in (select write_token from won)) is true
on conflict (merchant, order_key) do update set
    details_version = excluded.details_version,
    cancel_details_version = excluded.cancel_details_version,
    revision = excluded.revision,
    record = excluded.record
