# Prometheus alert rules. They expect the scrape job to be named kvsidecar.
# The operations manual says what to do about each.
groups:
  - name: kvsidecar
    rules:
      - alert: KvsidecarDown
        expr: up{job="kvsidecar"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "kvsidecar on {{ $labels.instance }} does not answer"
      - alert: KvsidecarNotReady
        expr: kv_ready == 0 unless (kv_store_full == 1 or kv_log_failed == 1)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "kvsidecar on {{ $labels.instance }} is stuck loading or stopping"
      - alert: KvsidecarLogFailed
        expr: kv_log_failed == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "kvsidecar on {{ $labels.instance }} cannot write its log and refuses writes"
      - alert: KvsidecarFull
        expr: kv_store_full == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "kvsidecar on {{ $labels.instance }} is full and refuses new data"
      - alert: KvsidecarDamagedData
        expr: increase(kv_damaged_reads_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "kvsidecar on {{ $labels.instance }} read damaged data from disk"
      - alert: KvsidecarSyncFailures
        expr: increase(kv_log_sync_failures_total[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "A disk sync failed for kvsidecar on {{ $labels.instance }}"
      - alert: KvsidecarSlowSyncs
        expr: histogram_quantile(0.9, rate(kv_log_sync_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Disk syncs take over a second for kvsidecar on {{ $labels.instance }}"
      - alert: KvsidecarWriteAmplification
        expr: >-
          sum without (kind) (rate(kv_disk_write_bytes_total[1h])) / rate(kv_client_write_bytes_total[1h]) > 3
          and rate(kv_compaction_bytes_total[1h]) > 100000
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "kvsidecar on {{ $labels.instance }} writes over three times what its clients do"
      - alert: KvsidecarRestarting
        expr: changes(process_start_time_seconds{job="kvsidecar"}[15m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "kvsidecar on {{ $labels.instance }} keeps restarting"
