// Sums floats on the GPU, and prints the bandwidth reached as JSON.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr size_t COUNT = size_t{1} << 27;
constexpr int TRIALS = 10;

__global__ void sum(const float *values, double *total) {
    double own = 0;
    for (size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < COUNT; i += gridDim.x * blockDim.x)
        own += values[i];
    atomicAdd(total, own);
}

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(1);
}

int main(int, char **argv) {
    float *values;
    double *total, expected = 0, found;
    check(cudaMalloc(&values, COUNT * sizeof(float)));
    check(cudaMalloc(&total, sizeof(double)));

    srand48(atol(argv[1]));
    std::vector<float> input(COUNT);
    for (float &value : input) expected += value = drand48();
    check(cudaMemcpy(values, input.data(), COUNT * sizeof(float), cudaMemcpyHostToDevice));

    cudaEvent_t began, ended;
    check(cudaEventCreate(&began));
    check(cudaEventCreate(&ended));
    float best = INFINITY;
    for (int trial = 0; trial < TRIALS; trial++) {
        float milliseconds;
        check(cudaMemset(total, 0, sizeof(double)));
        check(cudaEventRecord(began));
        sum<<<64, 128>>>(values, total);
        check(cudaGetLastError());
        check(cudaEventRecord(ended));
        check(cudaEventSynchronize(ended));
        check(cudaEventElapsedTime(&milliseconds, began, ended));
        best = fminf(best, milliseconds);
    }
    check(cudaMemcpy(&found, total, sizeof(double), cudaMemcpyDeviceToHost));
    printf("{\"GB/s\": %g, \"relative_error\": %g}\n", COUNT * sizeof(float) / best / 1e6,
           fabs(found - expected) / expected);
}
