/* C = A * B, with A sparse (CSR) and B dense. Prints its measurements as JSON. */
#include <math.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 50000, COLUMNS = 16, MEAN_PER_ROW = 20, TRIALS = 5 };

typedef struct {
    int *row_start, *column;
    double *value;
} Csr;

/* Row lengths are exponentially distributed, so some rows are much longer than others. */
static Csr random_matrix(void) {
    Csr a = {.row_start = calloc(ROWS + 1, sizeof(int))};
    for (int i = 0; i < ROWS; i++)
        a.row_start[i + 1] = a.row_start[i] + 1 + (int)(-MEAN_PER_ROW * log(1 - drand48()));
    a.column = malloc(a.row_start[ROWS] * sizeof(int));
    a.value = malloc(a.row_start[ROWS] * sizeof(double));
    for (int p = 0; p < a.row_start[ROWS]; p++) {
        a.column[p] = (int)(lrand48() % ROWS);
        a.value[p] = drand48();
    }
    return a;
}

static void reference(Csr a, const double *b, double *c) {
    for (int i = 0; i < ROWS; i++)
        for (int k = 0; k < COLUMNS; k++) {
            double sum = 0;
            for (int p = a.row_start[i]; p < a.row_start[i + 1]; p++)
                sum += a.value[p] * b[a.column[p] * COLUMNS + k];
            c[i * COLUMNS + k] = sum;
        }
}

static void kernel(Csr a, const double *b, double *c) {
#pragma omp parallel for
    for (int i = 0; i < ROWS; i++) {
        double *row = c + i * COLUMNS;
        for (int k = 0; k < COLUMNS; k++) row[k] = 0;
        for (int p = a.row_start[i]; p < a.row_start[i + 1]; p++)
            for (int k = 0; k < COLUMNS; k++) row[k] += a.value[p] * b[a.column[p] * COLUMNS + k];
    }
}

int main(int argc, char **argv) {
    srand48(argc > 1 ? atol(argv[1]) : 1);
    Csr a = random_matrix();
    size_t cells = (size_t)ROWS * COLUMNS;
    double *b = malloc(cells * sizeof(double));
    double *c = malloc(cells * sizeof(double));
    double *expected = malloc(cells * sizeof(double));
    for (size_t i = 0; i < cells; i++) b[i] = drand48();
    reference(a, b, expected);

    double best = INFINITY, max_error = 0;
    for (int trial = 0; trial < TRIALS; trial++) {
        double began = omp_get_wtime();
        kernel(a, b, c);
        best = fmin(best, omp_get_wtime() - began);
    }
    for (size_t i = 0; i < cells; i++) {
        double error = fabs(c[i] - expected[i]);
        if (!(error <= max_error) && !isnan(max_error)) max_error = error;
    }

    /* The least traffic possible: A, B and C each cross the memory bus once. */
    double nonzeros = a.row_start[ROWS];
    double bytes = nonzeros * (sizeof(int) + sizeof(double)) + 2.0 * cells * sizeof(double);
    printf("{\"GFlops/s\": %g, \"GB/s\": %g, \"max_error\": %g}\n",
           2 * nonzeros * COLUMNS / best / 1e9, bytes / best / 1e9, max_error);
    return 0;
}
