/* Explicit steps of the heat equation on a rod whose ends are held at 0. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 240000, STEPS = 200 };

int main(int argc, char **argv) {
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (POINTS % ranks) MPI_Abort(MPI_COMM_WORLD, 1);
    int count = POINTS / ranks;
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int right = rank < ranks - 1 ? rank + 1 : MPI_PROC_NULL;

    /* Noise that comes from the seed. u[0] and u[count + 1] are the neighbours'. */
    unsigned long long seed = strtoull(argv[1], NULL, 10);
    double *u = calloc(count + 2, sizeof(double)), *next = calloc(count + 2, sizeof(double));
    for (int i = 1; i <= count; i++) {
        unsigned long long place = rank * count + i - 1 + seed;
        u[i] = place * place % 1000003 / 1000003.0;
    }

    for (int step = 0; step < STEPS; step++) {
        MPI_Sendrecv(&u[1], 1, MPI_DOUBLE, left, 0, &u[count + 1], 1, MPI_DOUBLE, right, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Sendrecv(&u[count], 1, MPI_DOUBLE, right, 1, &u[0], 1, MPI_DOUBLE, left, 1,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 1; i <= count; i++) next[i] = 0.25 * u[i - 1] + 0.5 * u[i] + 0.25 * u[i + 1];
        for (int i = 1; i <= count; i++) u[i] = next[i];
    }

    double *rod = rank == 0 ? malloc(POINTS * sizeof(double)) : NULL;
    MPI_Gather(&u[1], count, MPI_DOUBLE, rod, count, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        FILE *file = fopen("rod.bin", "wb");
        fwrite(rod, sizeof(double), POINTS, file);
        fclose(file);
    }
    return MPI_Finalize();
}
