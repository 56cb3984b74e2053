"""Run a job's program in a container, and know for certain what became of it.

A runtime's exit status cannot tell a container that never started from a program that failed, nor
a signal from an exit code. So the runtime only ever runs our `shim`, which dials a `keeper`
outside, and forks, executes and waits for the program as that keeper says.

    starter --- keeper --- apptainer, podman or docker --- shim --- the program
                   `--------------- a Unix socket ---------'

Each container job has one keeper, a process that lives outside the job's limits. The starter
itself imports only `handle`, and at its start, since an upgrade may change what is on disk.
"""
