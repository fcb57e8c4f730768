# A shared centre: closed compute nodes, vetted images, and a model of its own.
defaults:
  slurm: {partition: cpu, head_partition: service}
  llm: {base_url: "https://llm.example.edu/v1", relay: true}
  sandbox: {scratch: $LOCAL_SCRATCH}
min_poll_interval: 60s
partitions:
  service: # for head jobs
    max_cpus: 1
  cpu:
    max_tasks_per_user: 64
    max_cpus: 128
    max_mem: 256G
    max_nodes: 4
    max_time: 12h
    core_hours_per_run: 20000
    groups: [hpc-users]
  gpu:
    max_tasks_per_user: 4
    max_gpus: 4
    max_time: 6h
    gpu_hours_per_run: 200
    groups: [gpu-users]
sandbox:
  runtimes: [apptainer]
  images: [host, "/shared/images/*"]
  binds: ["/scratch/*", "/project/*"]
  network: false # ranks on several machines need true
endpoints: ["https://llm.example.edu/*"]
login_nodes: {local_backend: false, head: false, relay: true}
