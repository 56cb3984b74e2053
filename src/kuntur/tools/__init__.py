"""Programs for jobs, which servers and workers copy into the folder LIBEXEC.

A job's account often cannot read the installation, and a container does not hold it. So these
modules use the standard library alone, import each other relatively, and run on Python 3.7.
That is why some of them repeat what the rest of Kuntur has. `PROGRAMS` says where each begins.
"""

# A program's name, and the module whose `main(arguments) -> int` it runs.
PROGRAMS = {
    "condor_chirp": "chirp",
    "condor_config_val": "config_val",
    "condor_q": "job_ads",
    "get_orted_cmd.sh": "orted_order",
    "kuntur-mpirun": "mpi.launcher",
    "kuntur-mpi-rank": "mpi.rank",
    "kuntur-mpi-shell": "mpi.shell",
    "orted_launcher.sh": "orted_launch",
}
