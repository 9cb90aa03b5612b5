-- Takes up to $2 rows of calls_in_flight whose time has come by $1, and gives a `wake_at` to those of
-- their payments that still have work ahead. One that another transaction has locked is listed again.
-- Returns how many rows it took. If this commit is lost, the next call does the same again.
with taken as (
    delete from calls_in_flight
    where ctid = any(array(
        select ctid from calls_in_flight where look_at <= $1 order by look_at limit $2 for update skip locked
    ))
    returning merchant, payment_ids
),
unscheduled as materialized (
    select taken.merchant, listed.payment_id
    from taken, unnest(payment_ids) as listed (payment_id)
    where (
        select due_at is not null and wake_at is null from payment_attempts
        where (merchant, payment_id) = (taken.merchant, listed.payment_id)
    )
),
locked as materialized (
    select free.merchant, free.payment_id
    from unscheduled, lateral (
        select merchant, payment_id from payment_attempts
        where (merchant, payment_id) = (unscheduled.merchant, unscheduled.payment_id)
        for no key update skip locked
    ) as free
),
scheduled as (
    update payment_attempts set wake_at = case when due_at is not null then greatest(due_at, $1) end
    where (merchant, payment_id) in (table locked)
),
listed_again as (
    insert into calls_in_flight (look_at, id, merchant, payment_ids)
    select $1 + interval '100ms', gen_random_uuid(), merchant, array_agg(payment_id)
    from (table unscheduled except table locked) as busy
    group by merchant
)
select (select count(*) from taken) from set_config('synchronous_commit', 'off', true)
