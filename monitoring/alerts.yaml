# Alert rules for the metrics of queries.yaml. Name this file under rule_files in prometheus.yml.

groups:
  - name: bufscale
    rules:
      # The counter shows a shrink that was over between two scrapes. The rules for what merely
      # follows from a smaller pool are silent while the guard holds buffers back.
      - alert: BufscaleMemoryGuardActed
        expr: |
          bufscale_pool_withheld_buffers > 0 or increase(bufscale_guard_shrinks_total[15m]) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: The pool of {{ $labels.instance }} was made smaller to fit its memory limit.
          description: >-
            Raise the limit, or lower bufscale.pool_size, shared_buffers, work_mem or the number of
            connections. The server's log has the sizes.

      # A resize that still makes progress, however slowly, raises no alert.
      - alert: BufscaleResizeStuck
        expr: |
          bufscale_pool_active_buffers != bufscale_pool_target_buffers
          and changes(bufscale_pool_active_buffers[5m]) == 0
          unless (bufscale_pool_withheld_buffers > 0 and bufscale_pool_short_of_memory == 1)
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The pool of {{ $labels.instance }} does not reach bufscale.pool_size.
          description: >-
            Shrinking waits for pinned buffers, such as those of an open cursor, and pauses while
            writes fail. Growing stops when memory is short. bufscale_pool.state tells which.

      - alert: BufscaleNearlyAllPinned
        expr: increase(bufscale_pool_searches_total[5m]) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Nearly every buffer of {{ $labels.instance }} is pinned or kept.
          description: >-
            Misses search the whole pool, and queries may soon fail. Enlarge the pool, or lower
            bufscale.keep_limit.

      - alert: BufscaleKeepLimitReached
        expr: |
          increase(bufscale_keep_refusals_total[10m]) > 0 unless bufscale_pool_withheld_buffers > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The kept tables of {{ $labels.instance }} do not fit.
          description: Raise bufscale.keep_limit, or name fewer in bufscale.keep_relations.

      # The floor of 1,000 evictions a second spares a server that reads too little to matter.
      - alert: BufscalePoolTooSmall
        expr: |
          bufscale_advice_reads_factor{multiple="2"} < 0.5
          and ignoring (multiple) rate(bufscale_clock_allocations_total[10m]) > 1000
          unless ignoring (multiple) bufscale_pool_withheld_buffers > 0
        for: 1h
        labels:
          severity: info
        annotations:
          summary: Twice the pool would save {{ $labels.instance }} over half of its reads.
          description: Read bufscale_advice, and raise bufscale.pool_size or shared_buffers.

      - alert: BufscaleReplacementLoses
        expr: |
          rate(bufscale_early_misses_total[30m]) - rate(bufscale_overdue_hits_total[30m])
            > 0.05 * rate(bufscale_clock_allocations_total[30m])
          and rate(bufscale_clock_allocations_total[30m]) > 1000
        for: 1h
        labels:
          severity: info
        annotations:
          summary: The clock would save {{ $labels.instance }} over 5% of its reads.
          description: Try bufscale.replacement = clock, which takes a reload.

      # The rules above fall silent when their metrics are gone. This one ends after a day, so that
      # it does not go on for a server that has gone back to stock on purpose.
      - alert: BufscaleMetricsMissing
        expr: |
          pg_up == 1
          and on (job, instance) last_over_time(bufscale_clock_ticks_total[1d])
          unless on (job, instance) bufscale_clock_ticks_total
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The server of {{ $labels.instance }} is up, but bufscale's metrics are missing.
          description: >-
            It may run stock PostgreSQL again, or the extension is gone or is older than the
            exporter's queries. See the exporter's log.
