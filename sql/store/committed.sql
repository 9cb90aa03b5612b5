-- Which of these writes are in the journal. A write whose session was ended can be visible before
-- any standby has it. The row lock goes into the WAL, so this statement waits until the standby has both.
select coalesce(array_agg(wanted.write_token), '{}')
from (select from journal_clock for key share) as logged
cross join unnest($1::text[], $2::text[], $3::integer[], $4::bigint[])
    as wanted (merchant, order_key, version, write_token)
where wanted.write_token = (
    select write_token from order_journal
    where merchant = wanted.merchant and order_key = wanted.order_key and version = wanted.version
)
