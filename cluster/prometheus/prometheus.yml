global:
  scrape_interval: 10s  # under 15 s, which is how long a finished run waits for its last scrape
  evaluation_interval: 10s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: distsearch
    static_configs:
      # The driver's host and --metrics-port. On a laptop: 127.0.0.1:9464.
      - targets: ["head:9464"]
