alter table settlements
    add column disputes bigint not null default 0,
    add column disputed numeric not null default 0; -- less those that were won

-- A `fee_currency` is null where it equals `currency`.
alter table settlement_lines add column dispute_id uuid, add column fee_currency text;
alter table provider_transactions
    add column fee_currency text,
    add column transaction_id text; -- only where the fee comes from another list

create index provider_transactions_by_id on provider_transactions (transaction_id)
    where transaction_id is not null;

-- 0.1.0 left disputes and other rows out of its copies, so each day is fetched again when it is needed.
delete from provider_days;

-- It could not tell whose a refund from Stripe's dashboard was. The next run books the open ones.
insert into undecided_payments (merchant, payment_id, provider)
select attempt.merchant, attempt.payment_id, attempt.provider
from differences
join provider_transactions as listed using (provider, subject)
join payment_attempts as attempt
    on attempt.provider = listed.provider and attempt.pg_payment_id = listed.reference
where differences.gone_at is null and differences.acknowledged_at is null
on conflict do nothing;
