select
    closed_through, closed_until, unsettled_from,
    coalesce((select max(position) from order_journal where merchant = $1), 0) as last_position
from merchant_books
where merchant = $1
