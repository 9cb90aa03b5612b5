# Prometheus alert rules. docs/operations.md says what to do about each.
# Every process reads the backlog from the one database, so those gauges are never summed.

groups:
  - name: payonce
    rules:
      - alert: PayoncePaymentsUnknown
        expr: max by (job) (payonce_payment_reviews{reason="payment_unknown"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Payments have had no known outcome for retry.review_after, and their orders are locked.

      - alert: PayonceManyPaymentsUnknown
        expr: max by (job) (payonce_payments_unknown) >= 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Many payments have no known outcome. The provider is losing replies.

      - alert: PayonceSagasStalled
        expr: max by (job) (payonce_payment_reviews{reason="saga_stalled"}) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: Sagas have been in progress for longer than retry.review_after.

      - alert: PayonceCompensationFailed
        expr: max by (job) (payonce_payment_reviews{reason="compensation_failed"}) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Failed payments cannot be undone. Buyers may be waiting for their money.

      - alert: PayonceProviderDisagrees
        expr: max by (job) (payonce_payment_reviews{reason="provider_disagrees"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: A provider shows something other than our books. Money that we count may be gone.

      - alert: PayonceDisputesDue
        expr: max by (job) (payonce_disputes_due_soon) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: A dispute's evidence is due within three days, in the provider's dashboard.

      - alert: PayonceReviewsWaiting
        expr: max by (job) (payonce_reviews_open) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The review queue has needed a person for half an hour.

      - alert: PayonceOutboxLag
        expr: max by (job) (payonce_outbox_oldest_seconds) > 300
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: An event has waited more than five minutes for delivery.

      - alert: PayonceWorkOverdue
        expr: min by (job) (payonce_work_overdue_seconds) > 120
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Look-ups, steps and compensations are running late.

      - alert: PayonceDatabaseDown
        expr: payonce_database_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: This process cannot read its database.

      - alert: PayonceShedding
        expr: sum by (job) (rate(payonce_checkouts_total{result="shed"}[5m]))
          / sum by (job) (rate(payonce_checkouts_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: More than 5% of checkouts are told to try again later.

      - alert: PayonceProviderDown
        expr: max by (job, provider) (payonce_provider_down) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: This provider does not answer, so its new checkouts are turned away.

      - alert: PayonceNotScraped
        expr: absent(payonce_build_info)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No payonce process is being scraped, so no other alert can fire.
