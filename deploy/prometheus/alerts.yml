# One job is one deployment. docs/monitoring.md says what to do when an alert rings.
groups:
  - name: nextread
    rules:
      - alert: NextreadWorkerDown
        expr: up{job=~".*nextread.*"} == 0 or absent(up{job=~".*nextread.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: 'A nextread worker does not answer ({{ or $labels.instance "none is known" }}).'

      - alert: NextreadStalled
        expr: |
          (sum by (job) (nextread_lag_records) > 0 unless sum by (job) (rate(nextread_views_total[2m])) > 0)
          or sum by (job) (nextread_ingesting) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Events wait while no view is counted, or no worker reads the input topics.

      # Silent for as long as 300 views usually take, so that a small site's night does not ring.
      - alert: NextreadSiteSilent
        expr: |
          (time() - max by (job, site) (nextread_last_view_timestamp_seconds) > 300)
          * sum by (job, site) (rate(nextread_views_total[1d])) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Views from {{ $labels.site }} have stopped."

      - alert: NextreadLagging
        expr: |
          histogram_quantile(0.9, sum by (job, le) (rate(nextread_list_latency_seconds_bucket[2m]))) > 10
          or sum by (job) (nextread_lag_records) > 100000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Lists come over 10 seconds after their views, or over 100,000 records wait.

      - alert: NextreadRejectsRising
        expr: |
          (sum by (job, reason) (increase(nextread_rejected_total[10m])) > 20)
          > on (job) group_left 0.01 * (sum by (job) (increase(nextread_views_total[10m])) or 0 * count by (job) (nextread_ready))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Events rejected as {{ $labels.reason }} are over 1% of the views."

      # Needs most-read among the site's models. The label `top` is 5, or the length of shorter lists.
      - alert: NextreadBelowMostRead
        expr: |
          (
            sum by (job, site, model) (increase(nextread_hits_total{top=~"[1-5]", model!~"most-read(:.*)?"}[1h]))
            / (sum by (job, site, model) (increase(nextread_cases_total[1h])) > 1000)
            and on (job, site, model) nextread_first_model
          ) < on (job, site) group_left max by (job, site) (
            sum by (job, site, model) (increase(nextread_hits_total{top=~"[1-5]", model=~"most-read(:.*)?"}[1h]))
            / (sum by (job, site, model) (increase(nextread_cases_total[1h])) > 1000)
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "On {{ $labels.site }}, {{ $labels.model }} foresees the next article less often than most-read."

      - alert: NextreadAlarm
        expr: nextread_alarm{name!="throttled"} == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} reports {{ $labels.name }}. Its status page and log say more."

      # A quota slows lists but loses nothing, and NextreadLagging tells when they are late.
      - alert: NextreadThrottled
        expr: nextread_alarm{name="throttled"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A quota of the broker slows {{ $labels.instance }}."

      - alert: NextreadHistoryMissing
        expr: |
          (sum by (job) (increase(nextread_forwarded_lists_total{result="unanswered"}[5m])) > 5)
          > 0.01 * sum by (job) (increase(nextread_forwarded_lists_total[5m]))
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 1% of the lists that need another worker are made without their reader's history.

      - alert: NextreadCapReached
        expr: max by (job, kind) (delta(nextread_state_evicted[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The cap on {{ $labels.kind }} is reached, and the longest idle are dropped."
