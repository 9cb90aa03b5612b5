-- Only a restore into another cluster can leave a committed position ahead of the clock.
with recursive merchants as (
    select min(merchant) as merchant from order_journal
    where events is not null or movements is not null
    union all
    select (
        select min(merchant) from order_journal
        where merchant > merchants.merchant and (events is not null or movements is not null)
    )
    from merchants
    where merchant is not null
),
journal as (
    select max((
        select max(position) from order_journal
        where merchant = merchants.merchant and (events is not null or movements is not null)
    )) as last_position
    from merchants
)
update journal_clock
set shift = last_position + 1 - pg_snapshot_xmin(pg_current_snapshot())::text::bigint
from journal
where last_position >= pg_snapshot_xmax(pg_current_snapshot())::text::bigint + shift
