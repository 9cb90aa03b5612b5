-- $1: one order's id. $2: a prefix of order ids and of the names of supplies. Either may be null.
-- Groups rather than joins, so that stale statistics after a storm cannot choose a quadratic plan.
WITH fact (payment_id, order_id, step, placed, quantity, coupons, points) AS (
    SELECT payment_id, order_id,
           jsonb_build_object('service', service, 'state', state, 'code', code,
                              'changedAt', extract(epoch FROM changed_at)),
           false, 0::bigint, 0, 0::bigint
    FROM shop.steps
    UNION ALL SELECT payment_id, NULL, NULL, NOT cancelled, 0, 0, 0 FROM shop.orders
    UNION ALL SELECT payment_id, NULL, NULL, false, quantity, 0, 0 FROM shop.reservations
    UNION ALL SELECT payment_id, NULL, NULL, false, 0, 1, 0 FROM shop.redemptions
    UNION ALL SELECT payment_id, NULL, NULL, false, 0, 0,
                     CASE kind WHEN 'SPENT' THEN points ELSE -points END
    FROM shop.point_history
), payment AS (
    SELECT max(order_id) AS "orderId", payment_id AS "paymentId", bool_or(placed) AS placed,
           sum(quantity) AS quantity, sum(coupons) AS coupons, sum(points) AS points,
           jsonb_agg(step - 'changedAt' ORDER BY step -> 'changedAt')
               FILTER (WHERE step IS NOT NULL) AS steps,
           min((step ->> 'changedAt')::numeric) AS first_change
    FROM fact
    GROUP BY payment_id
    HAVING ($1::text IS NULL OR max(order_id) = $1)
       AND starts_with(max(order_id), coalesce($2::text, ''))
), supply (kind, name, supplied, available) AS (
    SELECT 'stock', sku, supplied, available FROM shop.stock
    UNION ALL SELECT 'coupons', code, supplied, available FROM shop.coupons
    UNION ALL SELECT 'points', customer, supplied, available FROM shop.point_balances
), supplies AS (
    SELECT kind, jsonb_object_agg(name, jsonb_build_object('supplied', supplied, 'available', available)) AS by_name
    FROM supply
    WHERE starts_with(name, coalesce($2, ''))
    GROUP BY kind
)
SELECT json_build_object(
    'payments', (SELECT coalesce(json_agg(to_jsonb(payment) - 'first_change' ORDER BY first_change), '[]') FROM payment),
    'stock', coalesce((SELECT by_name FROM supplies WHERE kind = 'stock'), '{}'),
    'coupons', coalesce((SELECT by_name FROM supplies WHERE kind = 'coupons'), '{}'),
    'points', coalesce((SELECT by_name FROM supplies WHERE kind = 'points'), '{}')
)::text
