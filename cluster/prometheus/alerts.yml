groups:
  - name: distsearch
    rules:
      - alert: DistsearchStalled
        expr: distsearch_sentences_remaining > 0 and increase(distsearch_states_total[5m]) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Sentences remain, but no worker has searched for ten minutes.

      - alert: DistsearchStorageFailing
        expr: increase(distsearch_storage_errors_total[1m]) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The storage keeps failing. The run ends if that lasts for its storage timeout.

      - alert: DistsearchDriverGone
        expr: last_over_time(distsearch_sentences_remaining[1h]) > 0 unless distsearch_sentences_remaining
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The driver went away with sentences remaining. Submit the job again to resume it.

      - alert: DistsearchFailedSentences
        expr: distsearch_sentences{status="failed"} > 0
        labels: {severity: warning}
        annotations:
          summary: Some sentences failed. `distsearch status` says why.
