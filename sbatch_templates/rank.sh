#!/bin/bash
# Starts one MPI rank, under srun: rank.sh SHARED_MEMORY COMMAND... -- PROGRAM...
#
# COMMAND enters the container, and names SHARED_MEMORY as the source of a mount. That folder
# is made here, one for each machine, so that the ranks on a machine can share memory.
set -u
placeholder=$1
shared_memory=/dev/shm/$placeholder-$SLURM_NODEID
shift
container=()
until [[ $1 == -- ]]; do
  container+=("${1//$placeholder/$shared_memory}")
  shift
done
shift

# Only what MPI needs to find the other ranks, and Slurm's choice of GPUs.
passed=()
for name in $(compgen -e); do
  case $name in
    PMI_* | PMIX_* | *_VISIBLE_DEVICES | SLURM_JOB*ID | SLURM_STEP* | SLURM_NODELIST | \
      SLURM_PROCID | SLURM_LOCALID | SLURM_NODEID | SLURM_NTASKS)
      passed+=("$name=${!name}")
      ;;
  esac
done

mkdir -p -m 700 "$shared_memory"
trap 'rm -rf "$shared_memory"' EXIT
"${container[@]}" env "${passed[@]}" "$@"
