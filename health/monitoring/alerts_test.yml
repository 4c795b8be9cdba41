rule_files: [alerts.yml]
tests:
  - name: a full store raises one alert, not two
    interval: 1m
    input_series:
      - { series: 'kv_ready{instance="a"}', values: 0x20 }
      - { series: 'kv_store_full{instance="a"}', values: 1x20 }
      - { series: 'kv_ready{instance="b"}', values: 0x20 }
      - { series: 'kv_store_full{instance="b"}', values: 0x20 }
    alert_rule_test:
      - eval_time: 10m
        alertname: KvsidecarFull
        exp_alerts:
          - exp_labels: { instance: a, severity: critical }
            exp_annotations: { summary: kvsidecar on a is full and refuses new data }
      - eval_time: 10m
        alertname: KvsidecarNotReady
        exp_alerts:
          - exp_labels: { instance: b, severity: critical }
            exp_annotations: { summary: kvsidecar on b is stuck loading or stopping }
  - name: amplification counts only where reclaim causes it
    interval: 1m
    input_series:
      - { series: 'kv_client_write_bytes_total{instance="a"}', values: 0+10000000x120 }
      - { series: 'kv_disk_write_bytes_total{instance="a",kind="log"}', values: 0+11000000x120 }
      - { series: 'kv_disk_write_bytes_total{instance="a",kind="compaction"}', values: 0+25000000x120 }
      - { series: 'kv_compaction_bytes_total{instance="a"}', values: 0+25000000x120 }
      - { series: 'kv_client_write_bytes_total{instance="b"}', values: 0+100x120 }
      - { series: 'kv_disk_write_bytes_total{instance="b",kind="log"}', values: 0+900x120 }
      - { series: 'kv_compaction_bytes_total{instance="b"}', values: 0x120 }
    alert_rule_test:
      - eval_time: 110m
        alertname: KvsidecarWriteAmplification
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations: { summary: kvsidecar on a writes over three times what its clients do }
