#!/bin/bash
# The coordinator of one search, as a Slurm job. It queues the search's tasks itself.
#
#   sbatch ari_head.sbatch EXPERIMENT [--set KEY=VALUE ...]
#
#SBATCH --job-name=ari-head
#SBATCH --output=ari-head-%j.log
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G
#SBATCH --time=1:00:00
#SBATCH --no-requeue

exec ari-hpc run --backend slurm --in-head-job "$@"
