#!/bin/sh
set -eu
cc -O2 -fopenmp spmm.c -o spmm -lm
./spmm "${ARI_SEED:-1}" >results.json
