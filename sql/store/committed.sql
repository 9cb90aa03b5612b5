-- Which of these writes are in the journal. One whose session was ended can be visible although no
-- standby has it; the row lock is logged, so this statement waits for the standby, which then has both.
select coalesce(array_agg(wanted.write_token), '{}')
from (select from journal_clock for key share) as logged
cross join unnest($1::text[], $2::text[], $3::integer[], $4::uuid[])
    as wanted (merchant, order_key, version, write_token)
where wanted.write_token = (
    select write_token from order_journal
    where merchant = wanted.merchant and order_key = wanted.order_key and version = wanted.version
)
