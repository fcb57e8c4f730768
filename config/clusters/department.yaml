# A small cluster whose compute nodes reach the internet. Copy it to /etc/ari-hpc/cluster.yaml.
defaults:
  slurm: {partition: cpu}
partitions:
  cpu:
    max_tasks_per_user: 16
    max_cpus: 8
    max_time: 1h
    core_hours_per_run: 500
