#!/bin/sh
set -eu
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
nvcc -O3 -arch=native bench.cu sum.cu -o sum
./sum "$ARI_SEED" >results.json
