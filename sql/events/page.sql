-- $7 is the endpoint that asks, or null for the feed.
select page.*, (
    select true from parked_orders where endpoint = $7 and order_key = page.order_key
) is true as is_parked
from event_page($1, $2, $3, $4, $5, $6) as page
