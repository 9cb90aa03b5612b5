# promtool test rules config/alerts-test.yml

rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one lost reply wakes nobody, and a lasting unknown fires once for two processes
    interval: 1m
    input_series:
      - { series: 'payonce_build_info{job="payonce", instance="a"}', values: 1x60 }
      - { series: 'payonce_payments_unknown{job="payonce", instance="a"}', values: 1x20 0x9 }
      - { series: 'payonce_payment_reviews{reason="payment_unknown", job="payonce", instance="a"}', values: 0x14 1x5 0x9 }
      - { series: 'payonce_payment_reviews{reason="payment_unknown", job="payonce", instance="b"}', values: 0x14 1x5 0x9 }
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 17m
        exp_samples:
          - { labels: '{alertname="PayoncePaymentsUnknown"}', value: 1 }
      - expr: *firing
        eval_time: 22m
        exp_samples: []

  - name: many unknown payments, not counted twice
    interval: 1m
    input_series:
      - { series: 'payonce_build_info{job="payonce", instance="a"}', values: 1x60 }
      - { series: 'payonce_payments_unknown{job="payonce", instance="a"}', values: 6x9 40x9 }
      - { series: 'payonce_payments_unknown{job="payonce", instance="b"}', values: 6x9 40x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - { labels: '{alertname="PayonceManyPaymentsUnknown"}', value: 1 }

  - name: a disagreement that passes wakes nobody, and a dispute fires near its deadline
    interval: 1m
    input_series:
      - { series: 'payonce_build_info{job="payonce", instance="a"}', values: 1x60 }
      - { series: 'payonce_payment_reviews{reason="provider_disagrees", job="payonce", instance="a"}', values: 1x2 0x6 1x20 }
      - { series: 'payonce_disputes_due_soon{job="payonce", instance="a"}', values: 0x19 1x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 22m
        exp_samples:
          - { labels: '{alertname="PayonceProviderDisagrees"}', value: 1 }
          - { labels: '{alertname="PayonceDisputesDue"}', value: 1 }

  - name: stalled sagas and failed compensations, then a queue that nobody attends
    interval: 1m
    input_series:
      - { series: 'payonce_build_info{job="payonce", instance="a"}', values: 1x60 }
      - { series: 'payonce_payment_reviews{reason="saga_stalled", job="payonce", instance="a"}', values: 0 1x9 0x40 }
      - { series: 'payonce_payment_reviews{reason="compensation_failed", job="payonce", instance="a"}', values: 0x9 1x40 }
      - { series: 'payonce_reviews_open{job="payonce", instance="a"}', values: 0 1x50 }
    promql_expr_test:
      - expr: *firing
        eval_time: 3m
        exp_samples:
          - { labels: '{alertname="PayonceSagasStalled"}', value: 1 }
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - { labels: '{alertname="PayonceCompensationFailed"}', value: 1 }
      - expr: *firing
        eval_time: 32m
        exp_samples:
          - { labels: '{alertname="PayonceCompensationFailed"}', value: 1 }
          - { labels: '{alertname="PayonceReviewsWaiting"}', value: 1 }

  - name: the outbox and due work fall behind
    interval: 1m
    input_series:
      - { series: 'payonce_build_info{job="payonce", instance="a"}', values: 1x60 }
      - { series: 'payonce_outbox_oldest_seconds{job="payonce", instance="a"}', values: 0+60x20 }
      - { series: 'payonce_work_overdue_seconds{job="payonce", instance="a"}', values: 0+60x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples: []
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - { labels: '{alertname="PayonceWorkOverdue"}', value: 1 }
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="PayonceWorkOverdue"}', value: 1 }
          - { labels: '{alertname="PayonceOutboxLag"}', value: 1 }

  - name: shedding
    interval: 1m
    input_series:
      - { series: 'payonce_build_info{job="payonce", instance="a"}', values: 1x60 }
      - { series: 'payonce_checkouts_total{result="paid", job="payonce", instance="a"}', values: 0+1000x30 }
      - { series: 'payonce_checkouts_total{result="shed", job="payonce", instance="a"}', values: 0+10x14 500+500x15 }
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="PayonceShedding"}', value: 1 }

  - name: the database goes, and then the process
    interval: 1m
    input_series:
      - { series: 'payonce_build_info{job="payonce", instance="a"}', values: 1x9 stale }
      - { series: 'payonce_database_up{job="payonce", instance="a"}', values: 1x4 0x4 stale }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - { labels: '{alertname="PayonceDatabaseDown"}', value: 1 }
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - { labels: '{alertname="PayonceNotScraped"}', value: 1 }

  - name: a provider's blip passes, and its outage does not
    interval: 1m
    input_series:
      - { series: 'payonce_build_info{job="payonce", instance="a"}', values: 1x60 }
      - { series: 'payonce_provider_down{provider="main", job="payonce", instance="a"}', values: 0 1 0 1x9 }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="PayonceProviderDown"}', value: 1 }
