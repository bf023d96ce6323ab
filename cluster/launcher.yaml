# `ray up cluster/launcher.yaml`: a head and up to eight spot GPU nodes on AWS. docs/cluster.md says what to fill in.
cluster_name: distsearch
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  head_image: registry.example.com/distsearch:cpu
  worker_image: registry.example.com/distsearch:cuda
  container_name: distsearch
  run_options:
    - --ulimit nofile=65536:65536

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: g6.xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: distsearch-workers}  # may read and write the output's bucket
      BlockDeviceMappings: *disk

# `ray get-auth-token --generate` writes this file.
file_mounts:
  /home/ray/.ray/auth_token: ~/.ray/auth_token

setup_commands: []
head_setup_commands:
  - pip install "aiobotocore[boto3]"  # the autoscaler's boto3, in a version that s3fs accepts
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --object-manager-port=8076 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
