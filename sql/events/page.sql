-- $8 is the endpoint that asks, or null for the feed.
select page.*, (
    select true from parked_orders where endpoint = $8 and order_key = page.order_key
) is true as is_parked
from outbox_page_within($1, $2, $3, $4, $5, $6, $7) as page
