// Times and checks `sum`, and prints the bandwidth reached as JSON.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

constexpr size_t COUNT = size_t{1} << 27;
constexpr int TRIALS = 10;

void sum(const float *values, size_t count, double *total);

static void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    fprintf(stderr, "%s\n", cudaGetErrorString(status));
    exit(1);
}

int main(int, char **argv) {
    float *values;
    double *total, expected = 0, worst = 0;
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
        // A new large value somewhere, so that neither an earlier sum nor a guess will do.
        size_t place = lrand48() % COUNT;
        expected -= input[place];
        expected += input[place] = 1000 + 1000 * drand48();
        check(cudaMemcpy(values + place, &input[place], sizeof(float), cudaMemcpyHostToDevice));
        check(cudaMemset(total, 0, sizeof(double)));
        check(cudaDeviceSynchronize());

        float milliseconds;
        check(cudaEventRecord(began));
        sum(values, COUNT, total);
        check(cudaGetLastError());
        check(cudaDeviceSynchronize());  // work on another stream counts too
        check(cudaEventRecord(ended));
        check(cudaEventSynchronize(ended));
        check(cudaEventElapsedTime(&milliseconds, began, ended));
        best = fminf(best, milliseconds);

        double found;
        check(cudaMemcpy(&found, total, sizeof(double), cudaMemcpyDeviceToHost));
        worst = fmax(worst, std::isfinite(found) ? fabs(found - expected) / expected : 1);
    }
    printf("{\"GB/s\": %g, \"relative_error\": %g}\n", COUNT * sizeof(float) / best / 1e6, worst);
}
