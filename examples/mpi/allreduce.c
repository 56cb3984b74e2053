/* Each rank adds its number, counted from 1, to a sum that every rank gets. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    int rank, size, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int share = rank + 1;
    MPI_Allreduce(&share, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

    const char *node = getenv("_CONDOR_PROCNO");
    printf("rank %d of %d, in node %s: sum = %d\n", rank, size, node ? node : "0", sum);
    MPI_Finalize();
    return 0;
}
