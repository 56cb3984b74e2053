/* An MPI program that says where each rank is, and fails or waits as its arguments ask. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *variable(const char *name) { return getenv(name) ? getenv(name) : "-"; }

int main(int argc, char **argv) {
    int rank, size, sum, neighbours;
    char folder[4096], network[64] = "", line[64] = "-\n";
    const char *act = argc > 1 ? argv[1] : "";
    MPI_Comm node;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    MPI_Comm_size(node, &neighbours);
    int share = rank + 1, is_last = rank == size - 1;
    MPI_Allreduce(&share, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    if (!getcwd(folder, sizeof folder) || readlink("/proc/self/ns/net", network, 63) < 0) return 1;
    if (rank == 0 && !strcmp(act, "read") && !fgets(line, sizeof line, stdin)) return 1;
    printf("rank=%d sum=%d node=%s neighbours=%d pid=%d uid=%d net=%s folder=%s scratch=%s tmp=%s "
           "threads=%s word=%s read=%s",
           rank, sum, variable("_CONDOR_PROCNO"), neighbours, getpid(), geteuid(), network, folder,
           variable("_CONDOR_SCRATCH_DIR"), variable("TMPDIR"), variable("OMP_NUM_THREADS"),
           argc > 2 ? argv[2] : "-", line);
    fflush(stdout);
    MPI_Barrier(MPI_COMM_WORLD);
    if (is_last && !strcmp(act, "crash")) signal(SIGSEGV, SIG_DFL), raise(SIGSEGV);
    if (is_last && !strcmp(act, "abort")) MPI_Abort(MPI_COMM_WORLD, 7);
    while (!strcmp(act, "wait") && access("go", F_OK)) usleep(20000);
    MPI_Finalize();
    return 0;
}
