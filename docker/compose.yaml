# A whole cluster on one machine. It has no default secrets, and its ports listen on loopback only.
# docs/cluster.md shows how to start it.
name: distsearch

x-ray: &ray
  image: distsearch:cpu
  init: true
  shm_size: 2gb
  environment:
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set RAY_AUTH_TOKEN to a random secret}
    AWS_ENDPOINT_URL: http://minio:9000
    AWS_ACCESS_KEY_ID: distsearch
    AWS_SECRET_ACCESS_KEY: ${MINIO_PASSWORD:?set MINIO_PASSWORD to a random secret}
    AWS_EC2_METADATA_DISABLED: "true"
  volumes:
    - models:/home/ray/.cache

services:
  head:
    <<: *ray
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
    # Without that file in its home, a head asks cloud metadata addresses where it is.
    command:
      - sh
      - -c
      - >-
        echo {} > ~/ray_bootstrap_config.yaml &&
        exec ray start --block --head --port=6379 --num-cpus=0 --dashboard-host=0.0.0.0
    ports: ["127.0.0.1:8265:8265"]
    depends_on: [minio]

  worker:
    <<: *ray
    pull_policy: never  # the head's build makes it
    command: ray start --block --address=head:6379 --num-cpus=${WORKER_CPUS:-1}
    deploy: {replicas: 2}
    restart: unless-stopped
    depends_on: [head]

  gpu-worker:
    <<: *ray
    profiles: [gpu]
    image: distsearch:cuda
    build: {context: .., dockerfile: docker/Dockerfile, target: cuda}
    command: ray start --block --address=head:6379
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}
    restart: unless-stopped
    depends_on: [head]

  minio:
    image: quay.io/minio/minio:RELEASE.2025-01-20T14-49-07Z
    entrypoint: [sh, -c, "mkdir -p /data/runs && exec minio server /data"]  # the folder becomes the bucket `runs`
    environment:
      MINIO_ROOT_USER: distsearch
      MINIO_ROOT_PASSWORD: ${MINIO_PASSWORD:?set MINIO_PASSWORD to a random secret}
      MINIO_UPDATE: "off"
      MINIO_BROWSER: "off"
    ports: ["127.0.0.1:9000:9000"]
    volumes: ["runs:/data"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ../cluster/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD to a random secret}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/distsearch.json
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ../cluster/grafana/provisioning:/etc/grafana/provisioning:ro
      - ../cluster/grafana/dashboards:/etc/grafana/dashboards:ro
    depends_on: [prometheus]

volumes:
  models:
  runs:
  prometheus:
