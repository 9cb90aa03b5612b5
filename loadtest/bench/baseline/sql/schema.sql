CREATE TABLE idempotency_keys (
    merchant    text NOT NULL,
    key         text NOT NULL,
    fingerprint bytea NOT NULL,
    status      smallint,
    answer      bytea,
    PRIMARY KEY (merchant, key)
);

CREATE TABLE payment_attempts (
    id            uuid PRIMARY KEY,
    merchant      text NOT NULL,
    order_id      text NOT NULL,
    amount        bigint NOT NULL,
    currency      text NOT NULL,
    state         text NOT NULL DEFAULT 'STARTED',
    pg_payment_id text,
    refunded      bigint NOT NULL DEFAULT 0 CHECK (refunded <= amount),
    created_at    timestamptz NOT NULL DEFAULT now()
);

CREATE UNIQUE INDEX one_live_attempt ON payment_attempts (merchant, order_id)
    WHERE state NOT IN ('FAILED', 'COMPENSATED');

CREATE TABLE refunds (
    id         uuid PRIMARY KEY,
    payment_id uuid NOT NULL,
    amount     bigint NOT NULL,
    status     text NOT NULL DEFAULT 'PENDING'
);

CREATE TABLE events (
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    payment_id uuid NOT NULL,
    type       text NOT NULL,
    data       bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now()
);
