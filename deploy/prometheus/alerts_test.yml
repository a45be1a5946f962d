# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: a worker that stays away rings, and one that restarts does not
    interval: 1m
    input_series:
      - {series: 'up{job="nextread", instance="a"}', values: 1 0 1x10}
      - {series: 'up{job="nextread", instance="b"}', values: 1 0x10}
    alert_rule_test:
      - {alertname: NextreadWorkerDown, eval_time: 1m}
      - alertname: NextreadWorkerDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: nextread, instance: b}
            exp_annotations: {summary: A nextread worker does not answer (b).}

  - name: no worker at all rings
    interval: 1m
    input_series:
      - {series: 'up{job="other", instance="a"}', values: 1x10}
    alert_rule_test:
      - alertname: NextreadWorkerDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A nextread worker does not answer (none is known).}

  - name: a stall rings; a quiet night, a busy day and a standby worker do not
    interval: 1m
    input_series:
      - {series: 'nextread_lag_records{job="stuck", stage="input"}', values: 0+500x20}
      - {series: 'nextread_views_total{job="stuck", site="daily"}', values: 100x20}
      - {series: 'nextread_ingesting{job="leaderless"}', values: 0x20}
      - {series: 'nextread_lag_records{job="night", stage="input"}', values: 0x20}
      - {series: 'nextread_views_total{job="night", site="daily"}', values: 100x20}
      - {series: 'nextread_lag_records{job="day", stage="input"}', values: 40x20}
      - {series: 'nextread_views_total{job="day", site="daily"}', values: 0+6000x20}
      - {series: 'nextread_ingesting{job="day", instance="a"}', values: 1x20}
      - {series: 'nextread_ingesting{job="day", instance="b"}', values: 0x20}
    alert_rule_test:
      - alertname: NextreadStalled
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: stuck}
            exp_annotations: &stalled
              summary: Events wait while no view is counted, or no worker reads the input topics.
          - exp_labels: {severity: critical, job: leaderless}
            exp_annotations: *stalled

  - name: a busy site that falls silent rings; a small one's pause does not
    interval: 1m
    input_series:
      - {series: 'nextread_views_total{job="nextread", site="daily"}', values: 0+6000x60 360000x30}
      - {series: 'nextread_last_view_timestamp_seconds{job="nextread", site="daily"}', values: 0+60x60 3600x30}
      - {series: 'nextread_views_total{job="nextread", site="parish"}', values: 0+2x60 120x30}
      - {series: 'nextread_last_view_timestamp_seconds{job="nextread", site="parish"}', values: 0+60x60 3600x30}
      - {series: 'nextread_views_total{job="nextread", site="sport"}', values: 0+6000x90}
      - {series: 'nextread_last_view_timestamp_seconds{job="nextread", site="sport"}', values: 0+60x90}
    alert_rule_test:
      - {alertname: NextreadSiteSilent, eval_time: 64m}
      - alertname: NextreadSiteSilent
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, job: nextread, site: daily}
            exp_annotations: {summary: Views from daily have stopped.}

  - name: slow lists and a lasting backlog ring; a backlog that clears does not
    interval: 1m
    input_series:
      - {series: 'nextread_list_latency_seconds_bucket{job="slow", le="10.0"}', values: 0x20}
      - {series: 'nextread_list_latency_seconds_bucket{job="slow", le="60.0"}', values: 0+100x20}
      - {series: 'nextread_list_latency_seconds_bucket{job="slow", le="+Inf"}', values: 0+100x20}
      - {series: 'nextread_list_latency_seconds_bucket{job="quick", le="0.05"}', values: 0+100x20}
      - {series: 'nextread_list_latency_seconds_bucket{job="quick", le="+Inf"}', values: 0+100x20}
      - {series: 'nextread_lag_records{job="quick", stage="input"}', values: 900000 500000 200000 0x17}
      - {series: 'nextread_lag_records{job="behind", stage="input"}', values: 200000+1000x20}
    alert_rule_test:
      - {alertname: NextreadLagging, eval_time: 2m}
      - alertname: NextreadLagging
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: slow}
            exp_annotations: &lagging
              summary: Lists come over 10 seconds after their views, or over 100,000 records wait.
          - exp_labels: {severity: warning, job: behind}
            exp_annotations: *lagging

  - name: many rejects ring, also where no view ever came; a trickle does not
    interval: 1m
    input_series:
      - {series: 'nextread_views_total{job="nextread", site="daily"}', values: 0+6000x30}
      - {series: 'nextread_rejected_total{job="nextread", reason="bad_time"}', values: 0x10 0+600x20}
      - {series: 'nextread_rejected_total{job="nextread", reason="bad_json"}', values: 0+6x30}
      - {series: 'nextread_ready{job="new"}', values: 1x30}
      - {series: 'nextread_rejected_total{job="new", reason="bad_json"}', values: 0x10 0+600x20}
    alert_rule_test:
      - {alertname: NextreadRejectsRising, eval_time: 10m}
      - alertname: NextreadRejectsRising
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: nextread, reason: bad_time}
            exp_annotations: {summary: Events rejected as bad_time are over 1% of the views.}
          - exp_labels: {severity: warning, job: new, reason: bad_json}
            exp_annotations: {summary: Events rejected as bad_json are over 1% of the views.}

  - name: the first model below most-read rings, across a restart; one beside it, or on few cases, does not
    interval: 1m
    input_series:
      - {series: 'nextread_first_model{job="nextread", site="daily", model="blend"}', values: 1x60}
      - {series: 'nextread_cases_total{job="nextread", site="daily", model="blend"}', values: 0+100x30 0+100x29}
      - {series: 'nextread_hits_total{job="nextread", site="daily", model="blend", top="5"}', values: 0+10x30 0+10x29}
      - {series: 'nextread_cases_total{job="nextread", site="daily", model="most-read"}', values: 0+100x30 0+100x29}
      - {series: 'nextread_hits_total{job="nextread", site="daily", model="most-read", top="5"}', values: 0+20x30 0+20x29}
      - {series: 'nextread_first_model{job="nextread", site="sport", model="blend"}', values: 1x60}
      - {series: 'nextread_cases_total{job="nextread", site="sport", model="blend"}', values: 0+100x60}
      - {series: 'nextread_hits_total{job="nextread", site="sport", model="blend", top="5"}', values: 0+45x60}
      - {series: 'nextread_cases_total{job="nextread", site="sport", model="covisit"}', values: 0+100x60}
      - {series: 'nextread_hits_total{job="nextread", site="sport", model="covisit", top="5"}', values: 0+10x60}
      - {series: 'nextread_cases_total{job="nextread", site="sport", model="most-read"}', values: 0+100x60}
      - {series: 'nextread_hits_total{job="nextread", site="sport", model="most-read", top="5"}', values: 0+20x60}
      - {series: 'nextread_first_model{job="nextread", site="parish", model="blend"}', values: 1x60}
      - {series: 'nextread_cases_total{job="nextread", site="parish", model="blend"}', values: 0+5x60}
      - {series: 'nextread_hits_total{job="nextread", site="parish", model="blend", top="5"}', values: 0+1x60}
      - {series: 'nextread_cases_total{job="nextread", site="parish", model="most-read"}', values: 0+5x60}
      - {series: 'nextread_hits_total{job="nextread", site="parish", model="most-read", top="5"}', values: 0+2x60}
    alert_rule_test:
      - {alertname: NextreadBelowMostRead, eval_time: 20m}
      - alertname: NextreadBelowMostRead
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: warning, job: nextread, site: daily, model: blend}
            exp_annotations:
              summary: On daily, blend foresees the next article less often than most-read.

  - name: a worker's own alarm rings
    interval: 1m
    input_series:
      - {series: 'nextread_alarm{job="nextread", instance="a", name="gap"}', values: 0 1x5}
      - {series: 'nextread_alarm{job="nextread", instance="a", name="broker_away"}', values: 0 1 0x4}
      - {series: 'nextread_alarm{job="nextread", instance="a", name="throttled"}', values: 1x8}
    alert_rule_test:
      - {alertname: NextreadThrottled, eval_time: 4m}
      - alertname: NextreadThrottled
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: nextread, instance: a, name: throttled}
            exp_annotations: {summary: A quota of the broker slows a.}
      - alertname: NextreadAlarm
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: nextread, instance: a, name: gap}
            exp_annotations: {summary: a reports gap. Its status page and log say more.}

  - name: lists without their history ring if that goes on, and not if they are few or it is over
    interval: 1m
    input_series:
      - {series: 'nextread_forwarded_lists_total{job="failing", result="answered"}', values: 0+1000x20}
      - {series: 'nextread_forwarded_lists_total{job="failing", result="unanswered"}', values: 0+50x20}
      - {series: 'nextread_forwarded_lists_total{job="few", result="answered"}', values: 0+1000x20}
      - {series: 'nextread_forwarded_lists_total{job="few", result="unanswered"}', values: 0+5x20}
      - {series: 'nextread_forwarded_lists_total{job="once", result="answered"}', values: 0+1000x20}
      - {series: 'nextread_forwarded_lists_total{job="once", result="unanswered"}', values: 0x3 900x16}
    alert_rule_test:
      - {alertname: NextreadHistoryMissing, eval_time: 8m}
      - alertname: NextreadHistoryMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: failing}
            exp_annotations:
              summary: Over 1% of the lists that need another worker are made without their reader's history.

  - name: a cap rings while it drops things, and not for what it once dropped
    interval: 1m
    input_series:
      - {series: 'nextread_state_evicted{job="nextread", kind="readers"}', values: 0+100x5}
      - {series: 'nextread_state_evicted{job="nextread", kind="cells"}', values: 700x5}
    alert_rule_test:
      - alertname: NextreadCapReached
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: warning, job: nextread, kind: readers}
            exp_annotations:
              summary: The cap on readers is reached, and the longest idle are dropped.
