# For `promtool test rules`. In each case the instance "bad" must raise the alert, and no other.

rule_files:
  - ../../monitoring/alerts.yaml

tests:
  - name: a resize that stands still, and not one that is slow or done
    interval: 1m
    input_series:
      - {series: 'bufscale_pool_target_buffers{instance="bad"}', values: 100x60}
      - {series: 'bufscale_pool_active_buffers{instance="bad"}', values: 900 356x29 100x29}
      - {series: 'bufscale_pool_target_buffers{instance="slow"}', values: 100x60}
      - {series: 'bufscale_pool_active_buffers{instance="slow"}', values: 900-1x60}
      - {series: 'bufscale_pool_target_buffers{instance="done"}', values: 100x60}
      - {series: 'bufscale_pool_active_buffers{instance="done"}', values: 100x60}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, instance) (ALERTS{alertstate="firing"})',
         eval_time: 12m}
      - expr: *firing
        eval_time: 20m
        exp_samples: [{labels: '{alertname="BufscaleResizeStuck", instance="bad"}', value: 1}]
      - {expr: *firing, eval_time: 35m}

  - name: growth that never starts, with the whole text of the alert
    interval: 1m
    input_series:
      - {series: 'bufscale_pool_target_buffers{instance="bad"}', values: 900x20}
      - {series: 'bufscale_pool_active_buffers{instance="bad"}', values: 100x20}
    alert_rule_test:
      - alertname: BufscaleResizeStuck
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations:
              summary: The pool of bad does not reach bufscale.pool_size.
              description: >-
                Shrinking waits for pinned buffers, such as those of an open cursor, and pauses
                while writes fail. Growing stops when memory is short. bufscale_pool.state tells
                which.

  - name: a pool that the guard holds down raises one alert, for all that follows from it
    interval: 1m
    input_series:
      - {series: 'bufscale_pool_target_buffers{instance="bad"}', values: 900x70}
      - {series: 'bufscale_pool_active_buffers{instance="bad"}', values: 400x70}
      - {series: 'bufscale_pool_withheld_buffers{instance="bad"}', values: 500x70}
      - {series: 'bufscale_pool_short_of_memory{instance="bad"}', values: 1x70}
      - {series: 'bufscale_guard_shrinks_total{instance="bad"}', values: 0 1x69}
      - {series: 'bufscale_keep_refusals_total{instance="bad"}', values: 0+5x70}
      - {series: 'bufscale_advice_reads_factor{instance="bad", multiple="2"}', values: 0.3x70}
      - {series: 'bufscale_clock_allocations_total{instance="bad"}', values: 0+90000x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: &guard
          - {labels: '{alertname="BufscaleMemoryGuardActed", instance="bad"}', value: 1}
      - {expr: *firing, eval_time: 70m, exp_samples: *guard}

  - name: a shrink by the guard between two scrapes, and not an old one or a reset
    interval: 1m
    input_series:
      - {series: 'bufscale_pool_withheld_buffers{instance="bad"}', values: 0x30}
      - {series: 'bufscale_guard_shrinks_total{instance="bad"}', values: 0x4 1x25}
      - {series: 'bufscale_guard_shrinks_total{instance="old"}', values: 3x30}
      - {series: 'bufscale_guard_shrinks_total{instance="reset"}', values: 3x4 0x25}
    promql_expr_test:
      - {expr: *firing, eval_time: 10m, exp_samples: *guard}
      - {expr: *firing, eval_time: 30m}

  - name: pins that hold the guard up, and a machine short of memory, are causes of their own
    interval: 1m
    input_series:
      - {series: 'bufscale_pool_target_buffers{instance="bad"}', values: 900x20}
      - {series: 'bufscale_pool_active_buffers{instance="bad"}', values: 410x20}
      - {series: 'bufscale_pool_withheld_buffers{instance="bad"}', values: 500x20}
      - {series: 'bufscale_pool_short_of_memory{instance="bad"}', values: 0x20}
      - {series: 'bufscale_pool_target_buffers{instance="machine"}', values: 900x20}
      - {series: 'bufscale_pool_active_buffers{instance="machine"}', values: 400x20}
      - {series: 'bufscale_pool_withheld_buffers{instance="machine"}', values: 0x20}
      - {series: 'bufscale_pool_short_of_memory{instance="machine"}', values: 1x20}
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="BufscaleMemoryGuardActed", instance="bad"}', value: 1}
          - {labels: '{alertname="BufscaleResizeStuck", instance="bad"}', value: 1}
          - {labels: '{alertname="BufscaleResizeStuck", instance="machine"}', value: 1}

  - name: searches of the whole pool that go on, and not one burst or a reset
    interval: 1m
    input_series:
      - {series: 'bufscale_pool_searches_total{instance="bad"}', values: 0+1x20}
      - {series: 'bufscale_pool_searches_total{instance="burst"}', values: 0x10 500x9}
      - {series: 'bufscale_pool_searches_total{instance="reset"}', values: 500x10 0x9}
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: [{labels: '{alertname="BufscaleNearlyAllPinned", instance="bad"}', value: 1}]

  - name: refusals that go on, and not one burst
    interval: 1m
    input_series:
      - {series: 'bufscale_keep_refusals_total{instance="bad"}', values: 0+5x40}
      - {series: 'bufscale_keep_refusals_total{instance="burst"}', values: 0x34 500x5}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="BufscaleKeepLimitReached", instance="bad"}', value: 1}]

  - name: a busy server that twice the pool would help
    interval: 1m
    input_series:
      - {series: 'bufscale_advice_reads_factor{instance="bad", multiple="2"}', values: 0.3x70}
      - {series: 'bufscale_clock_allocations_total{instance="bad"}', values: 0+90000x70}
      - {series: 'bufscale_advice_reads_factor{instance="idle", multiple="2"}', values: 0.3x70}
      - {series: 'bufscale_clock_allocations_total{instance="idle"}', values: 0+600x70}
      - {series: 'bufscale_advice_reads_factor{instance="flat", multiple="2"}', values: 0.9x70}
      - {series: 'bufscale_advice_reads_factor{instance="flat", multiple="4"}', values: 0.3x70}
      - {series: 'bufscale_clock_allocations_total{instance="flat"}', values: 0+90000x70}
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples: [{labels: '{alertname="BufscalePoolTooSmall", instance="bad"}', value: 1}]

  - name: a busy server whose losses exceed its gains
    interval: 1m
    input_series:
      - {series: 'bufscale_early_misses_total{instance="bad"}', values: 0+9000x100}
      - {series: 'bufscale_overdue_hits_total{instance="bad"}', values: 0+1000x100}
      - {series: 'bufscale_clock_allocations_total{instance="bad"}', values: 0+90000x100}
      - {series: 'bufscale_early_misses_total{instance="even"}', values: 0+9000x100}
      - {series: 'bufscale_overdue_hits_total{instance="even"}', values: 0+8000x100}
      - {series: 'bufscale_clock_allocations_total{instance="even"}', values: 0+90000x100}
      - {series: 'bufscale_early_misses_total{instance="idle"}', values: 0+90x100}
      - {series: 'bufscale_overdue_hits_total{instance="idle"}', values: 0+10x100}
      - {series: 'bufscale_clock_allocations_total{instance="idle"}', values: 0+900x100}
    promql_expr_test:
      - expr: *firing
        eval_time: 100m
        exp_samples: [{labels: '{alertname="BufscaleReplacementLoses", instance="bad"}', value: 1}]

  - name: metrics that vanish, and not a server that is down or never had any
    interval: 1m
    input_series:
      - {series: 'pg_up{instance="bad"}', values: 1x30}
      - {series: 'bufscale_clock_ticks_total{instance="bad", server="s"}', values: 9x5 stale}
      - {series: 'pg_up{instance="down"}', values: 1x5 0x24}
      - {series: 'bufscale_clock_ticks_total{instance="down", server="s"}', values: 9x5 stale}
      - {series: 'pg_up{instance="stock"}', values: 1x30}
      - {series: 'pg_up{instance="well"}', values: 1x30}
      - {series: 'bufscale_clock_ticks_total{instance="well", server="s"}', values: 9x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="BufscaleMetricsMissing", instance="bad"}', value: 1}]
