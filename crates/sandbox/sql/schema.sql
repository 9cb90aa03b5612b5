-- Runs as one transaction at every start. The lock lets two sandboxes start at once.
SET LOCAL client_min_messages = warning;
SELECT pg_advisory_xact_lock(hashtext('payonce example shop'));

CREATE SCHEMA IF NOT EXISTS shop;

DO $$ BEGIN
    CREATE TYPE shop.step_state AS ENUM ('NEW', 'DONE', 'REFUSED', 'UNDONE');
EXCEPTION WHEN duplicate_object THEN NULL;
END $$;

-- What each service has been asked. Services with databases of their own would each have one.
CREATE TABLE IF NOT EXISTS shop.steps (
    service    text NOT NULL,
    step_id    text NOT NULL,
    payment_id text NOT NULL,
    order_id   text NOT NULL,
    state      shop.step_state NOT NULL DEFAULT 'NEW',
    code       text,
    message    text,
    changed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (service, step_id)
);

-- Effects are keyed by payment, not by order: the undo of a failed attempt must not touch what
-- the order's next attempt did.
CREATE TABLE IF NOT EXISTS shop.orders (
    payment_id text PRIMARY KEY,
    order_id   text NOT NULL,
    amount     bigint NOT NULL,
    currency   text NOT NULL,
    cancelled  boolean NOT NULL DEFAULT false
);

CREATE TABLE IF NOT EXISTS shop.stock (
    sku       text PRIMARY KEY,
    supplied  bigint NOT NULL,
    available bigint NOT NULL CONSTRAINT never_oversold CHECK (available >= 0)
);

CREATE TABLE IF NOT EXISTS shop.reservations (
    payment_id text PRIMARY KEY,
    sku        text NOT NULL REFERENCES shop.stock,
    quantity   bigint NOT NULL CHECK (quantity > 0)
);

CREATE TABLE IF NOT EXISTS shop.coupons (
    code      text PRIMARY KEY,
    supplied  bigint NOT NULL,
    available bigint NOT NULL CONSTRAINT never_overused CHECK (available >= 0)
);

CREATE TABLE IF NOT EXISTS shop.redemptions (
    payment_id text PRIMARY KEY,
    code       text NOT NULL REFERENCES shop.coupons
);

CREATE TABLE IF NOT EXISTS shop.point_balances (
    customer  text PRIMARY KEY,
    supplied  bigint NOT NULL,
    available bigint NOT NULL CONSTRAINT never_overdrawn CHECK (available >= 0)
);

CREATE TABLE IF NOT EXISTS shop.point_history (
    payment_id text NOT NULL,
    kind       text NOT NULL CHECK (kind IN ('SPENT', 'RETURNED')),
    customer   text NOT NULL REFERENCES shop.point_balances,
    points     bigint NOT NULL CHECK (points > 0),
    at         timestamptz NOT NULL DEFAULT now(),
    CONSTRAINT once_per_payment PRIMARY KEY (payment_id, kind)
);

INSERT INTO shop.stock VALUES ('tshirt', 1000, 1000), ('mug', 5, 5), ('poster', 0, 0)
ON CONFLICT DO NOTHING;
INSERT INTO shop.coupons VALUES ('WELCOME', 1000, 1000), ('ONCE', 1, 1)
ON CONFLICT DO NOTHING;
INSERT INTO shop.point_balances VALUES ('rich', 1000000, 1000000), ('poor', 100, 100)
ON CONFLICT DO NOTHING;
