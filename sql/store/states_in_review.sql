-- The reason is cut from the text after the case's id, which no merchant's metadata can hold.
-- PostgreSQL's JSON operators would fail on a state that holds \u0000.
select split_part(split_part(state, review_id || '","reason":"', 2), '"', 1) as reason, count(*) as cases
from (select review_id, state from payment_attempts where review_id is not null order by review_id)
    as attempt
group by 1
