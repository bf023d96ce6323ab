# For `promtool test rules`. One driver in each kind of trouble, and two that are well.
rule_files: [../../cluster/prometheus/alerts.yml]
evaluation_interval: 10s
tests:
  - interval: 10s
    input_series:
      - {series: 'distsearch_sentences_remaining{instance="busy"}', values: 1+0x120}
      - {series: 'distsearch_states_total{instance="busy"}', values: 0+50x120}
      - {series: 'distsearch_storage_errors_total{instance="busy"}', values: 0+0x110 3+0x10}
      - {series: 'distsearch_sentences_remaining{instance="finished"}', values: 5 0 stale}
      - {series: 'distsearch_sentences_remaining{instance="stalled"}', values: 7+0x120}
      - {series: 'distsearch_states_total{instance="stalled"}', values: 900+0x120}
      - {series: 'distsearch_storage_errors_total{instance="cut-off"}', values: 0+2x120}
      - {series: 'distsearch_sentences_remaining{instance="gone"}', values: 9 8 stale}
      - {series: 'distsearch_sentences{instance="busy", status="failed"}', values: 0+0x120}
      - {series: 'distsearch_sentences{instance="poisoned", status="failed"}', values: 1+0x120}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DistsearchStalled", instance="stalled"}', value: 1}
          - {labels: '{alertname="DistsearchStorageFailing", instance="cut-off"}', value: 1}
          - {labels: '{alertname="DistsearchDriverGone", instance="gone"}', value: 1}
          - {labels: '{alertname="DistsearchFailedSentences", instance="poisoned"}', value: 1}
