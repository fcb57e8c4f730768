// Adds `count` floats to *total, which is zero at first. Both are in the GPU's memory.

__global__ void add(const float *values, size_t count, double *total) {
    double own = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
        own += values[i];
    atomicAdd(total, own);
}

void sum(const float *values, size_t count, double *total) {
    add<<<64, 128>>>(values, count, total);
}
