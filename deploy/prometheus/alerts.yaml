# Alerts for the service's administrators. Operators get process alarms from the service itself.
groups:
  - name: steelsight
    interval: 15s
    rules:
      - alert: SteelsightDown
        expr: up{job=~"steelsight.*"} == 0
        for: 30s
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} is unreachable, so nothing is being monitored"

      - alert: SteelsightNotScraped
        expr: absent(up{job=~"steelsight.*"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No scrape job's name starts with steelsight

      - alert: SteelsightStalled
        expr: increase(steelsight_ticks_total[1m]) == 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} responds, but has stopped processing"

      - alert: SteelsightRestarting
        expr: resets(steelsight_ticks_total[30m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps restarting"

      - alert: SteelsightStorageFault
        expr: steelsight_storage_fault == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot save alarms or history"

      - alert: SteelsightWorkerRestarting
        expr: increase(steelsight_worker_restarts_total[15m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: "The worker {{ $labels.worker }} keeps being replaced"

      - alert: SteelsightLeftTheGpu
        expr: steelsight_worker_on_cuda == 0 and max_over_time(steelsight_worker_on_cuda[1d]) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The worker {{ $labels.worker }} no longer uses the GPU"

      # Not by bad quality, which a planned stop also gives.
      - alert: SteelsightCameraFault
        expr: >
          max by (job, instance, source) (
            steelsight_alarm_active{kind="camera-fault", state!~"suppressed|out-of-service"}
          )
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "The camera of {{ $labels.source }} gives no usable image"

      - alert: SteelsightSoftSensorBad
        expr: steelsight_quality{type="soft-sensor", quality="bad"} == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.id }} predicts nothing: check its signals"

      - alert: SteelsightDroppingFrames
        expr: >
          rate(steelsight_frames_dropped_total[5m])
          > 0.05 * (rate(steelsight_frames_processed_total[5m]) + rate(steelsight_frames_dropped_total[5m]))
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.id }} loses over 5% of its frames: check its network and the CPU"

      - alert: SteelsightAlarmUnattended
        expr: steelsight_alarm_active{priority=~"critical|high", state="unacknowledged"} == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Nobody has acknowledged {{ $labels.kind }} on {{ $labels.source }}"

      - alert: SteelsightCannotPublish
        expr: steelsight_publisher_fault == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot publish to {{ $labels.protocol }}"

      - alert: SteelsightInstrumentAlarm
        expr: >
          max by (job, instance, source, kind) (
            steelsight_alarm_active{kind=~"measurement-drift|signal-fault", state!~"suppressed|out-of-service"}
          )
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.source }} has a {{ $labels.kind }}: check its window and signals"
