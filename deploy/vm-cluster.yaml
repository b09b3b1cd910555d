# An autoscaling cluster of EC2 machines:
#   ray up deploy/vm-cluster.yaml
#   ray dashboard deploy/vm-cluster.yaml    # forwards port 8265, for `ray job submit`
# The machines share no disk, so jobs read and write s3:// URIs. Put in your own image, region, and
# an instance profile that may use your bucket (and, on the head, start machines).
cluster_name: distimpute
auth_mode: token
max_workers: 16
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: registry.example.com/distimpute:gpu
  container_name: distimpute

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # Keeps ingest and training off the head.
    node_config: &machine
      InstanceType: m7i.xlarge
      IamInstanceProfile: {Name: distimpute}
      BlockDeviceMappings: # A worker caches the store here, and keeps its scratch files.
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 300, VolumeType: gp3}}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      <<: *machine
      InstanceType: m7a.4xlarge
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      <<: *machine
      InstanceType: g6.4xlarge

# The image has everything.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --head --port=6379 --num-cpus=0 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ulimit -n 65536; ray start --address=$RAY_HEAD_IP:6379
