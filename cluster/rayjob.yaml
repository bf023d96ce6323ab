# A run on Kubernetes through the KubeRay operator. docs/cluster.md says what to fill in.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: distsearch  # 47 characters at most
spec:
  entrypoint: >-
    distsearch run /opt/distsearch/jobs/demo.yaml --output s3://my-bucket/demo
    --device cuda --metrics-port 9464 --metrics-host 0.0.0.0
  backoffLimit: 3  # a retry resumes from the store
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    headGroupSpec:
      # The head holds the driver and the reducer. Keep it off preemptible nodes.
      rayStartParams:
        num-cpus: "0"
        num-gpus: "0"
      template:
        metadata:
          annotations:
            prometheus.io/scrape: "true"
            prometheus.io/port: "9464"
        spec:
          containers:
            - name: head
              image: registry.example.com/distsearch:cpu
              envFrom:
                - secretRef:
                    name: distsearch-storage
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: distsearch, containerPort: 9464}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu  # its nodes need NVIDIA driver 580 or newer
        replicas: 1
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never  # the autoscaler replaces a lost pod
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: registry.example.com/distsearch:cuda
                envFrom:
                  - secretRef:
                      name: distsearch-storage
                resources:
                  requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
