-- Orders with stored state that a process could not read. Each is a case in the review queue.
create table unreadable_orders (
    merchant text collate "C" not null,
    order_key text collate "C" not null,
    review_id uuid not null unique default gen_random_uuid(),
    since timestamptz not null default now(),
    primary key (order_key, merchant)
);
