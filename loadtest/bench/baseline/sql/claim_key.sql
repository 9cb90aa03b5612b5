-- One round trip either way. No row means that another claim committed a moment ago.
WITH claimed AS (
    INSERT INTO idempotency_keys (merchant, key, fingerprint) VALUES ($1, $2, $3)
    ON CONFLICT DO NOTHING
    RETURNING fingerprint, status, answer
)
SELECT true, fingerprint, status, answer FROM claimed
UNION ALL
SELECT false, fingerprint, status, answer FROM idempotency_keys WHERE merchant = $1 AND key = $2
LIMIT 1
