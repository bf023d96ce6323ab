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
  image: registry.example.com/distsearch:cpu  # the head's; the autoscaler fails without this key
  worker_image: registry.example.com/distsearch:cuda
  container_name: distsearch
  run_options:
    - --ulimit nofile=65536:65536
  worker_run_options:
    - --gpus all

# Each node pulls its image. For a private registry, log in here. With ECR:
#   - aws ecr get-login-password --region us-west-2 | docker login --username AWS --password-stdin REGISTRY
initialization_commands: []

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      InstanceType: m6i.xlarge
      # AWS's latest image with Docker and an NVIDIA driver, which must be 580 or newer. Ray's default is far older.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      IamInstanceProfile: {Name: distsearch-head}  # from cluster/aws-roles.yaml
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      InstanceType: g6.xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: distsearch-workers}
      BlockDeviceMappings: *disk

# `ray get-auth-token --generate` writes this file. Ray mounts it too, but under /root, where our user does not look.
file_mounts:
  /home/ray/.ray/auth_token: ~/.ray/auth_token

# The images have all that it takes. Without these two keys, Ray would install packages of its own choice.
setup_commands: []
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --object-manager-port=8076 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-manager-port=8076
