# One job array for each shape of resources. A null leaves the choice to the site.
defaults:
  - /schemas/slurm@_here_
  - _self_

devices_per_node: null  # a job's nodes and ranks follow from this
jobs_per_task: 1  # jobs that run one after the other in one allocation
wait: true  # false submits and returns

partition: null
account: null
qos: null
constraint: null
gres: null  # by default, for nccl, a GPU for each of a node's ranks
gpu_type: null  # makes that default gpu:TYPE:N
gpus_per_node: null
cpus_per_task: null  # by default, on CPU backends, one for each device
mem_gb: null  # for each node
mem_per_cpu: null
mem_per_gpu: null
timeout_min: null  # by default enough for each job of a task to reach its `timeout`
exclusive: false
exclude: null
name: scalesweep
comment: null
setup: []  # shell lines that run before the jobs
srun_args: []
additional_parameters: {}  # any other sbatch option; a null removes one of ours

array_parallelism: 256  # tasks of one array that may run at once
max_array_size: null  # by default the site's MaxArraySize
coordinator_host: null  # by default the allocation's first node
patience: 600  # seconds for which squeue may fail before the launcher stops waiting
