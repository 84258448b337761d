# Each rule fires on its fault, and none on a healthy service or a planned stop.
rule_files: [../../deploy/prometheus/alerts.yaml]
evaluation_interval: 15s

tests:
  - name: healthy
    interval: 15s
    input_series:
      - { series: 'up{job="steelsight-a"}', values: 1x80 }
      - { series: steelsight_ticks_total, values: 0+60x80 }
      - { series: steelsight_storage_fault, values: 0x80 }
      - { series: steelsight_publisher_fault, values: 0x40 1x4 0x35 }
      - { series: steelsight_worker_restarts_total, values: 0x40 1x40 }
      - { series: steelsight_worker_on_cuda, values: 0x80 }
      - { series: 'steelsight_quality{type="strand", quality="bad"}', values: 1x80 }
      - { series: 'steelsight_alarm_active{kind="camera-fault", state="suppressed"}', values: 1x80 }
      - { series: 'steelsight_alarm_active{priority="high", state="acknowledged"}', values: 1x80 }
      - { series: steelsight_frames_processed_total, values: 0+225x80 }
      - { series: steelsight_frames_dropped_total, values: 0+2x80 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 20m, exp_samples: [] }

  - name: faulty
    interval: 15s
    input_series:
      - { series: 'up{job="steelsight-a"}', values: 0x80 }
      - { series: 'steelsight_ticks_total{job="a"}', values: 500x80 }
      - { series: 'steelsight_ticks_total{job="b"}', values: 9 1 9 1 9 1+60x75 }
      - { series: steelsight_storage_fault, values: 1x80 }
      - { series: steelsight_publisher_fault, values: 1x80 }
      - { series: 'steelsight_alarm_active{kind="measurement-drift"}', values: 1x80 }
      - { series: steelsight_worker_restarts_total, values: 0+1x80 }
      - { series: steelsight_worker_on_cuda, values: 1x10 0x70 }
      - { series: 'steelsight_quality{type="soft-sensor", quality="bad"}', values: 1x80 }
      - { series: 'steelsight_alarm_active{kind="camera-fault", state="shelved"}', values: 1x80 }
      - { series: 'steelsight_alarm_active{priority="high", state="unacknowledged"}', values: 1x80 }
      - { series: steelsight_frames_processed_total, values: 0+200x80 }
      - { series: steelsight_frames_dropped_total, values: 0+25x80 }
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 20m
        exp_samples: [{ labels: "{}", value: 12 }]

  - name: no job
    promql_expr_test:
      - expr: count(ALERTS{alertname="SteelsightNotScraped", alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: "{}", value: 1 }]
