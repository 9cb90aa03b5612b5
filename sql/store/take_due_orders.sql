-- One lane's work that fell due from $4 to $5, longest due first. Other processes leave it alone until
-- $7. If this commit is lost, the work is only taken twice, so it need not wait for the disk.
with due as (
    select merchant, payment_id, wake_at
    from payment_attempts
    where merchant || '' = $1 -- not the primary key, which would read the merchant's whole history
        and provider = $2 and saga_state = $3::text::saga_state and wake_at between $4 and $5
    order by wake_at
    limit $6
    for no key update skip locked
),
taken as (
    update payment_attempts as attempt set wake_at = $7
    from due
    where (attempt.merchant, attempt.payment_id) = (due.merchant, due.payment_id)
    returning order_key, due.wake_at
)
select order_key, wake_at from taken, set_config('synchronous_commit', 'off', true) order by wake_at
