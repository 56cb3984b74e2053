"""Run a job's program in a container, and know for certain what became of it.

A runtime's exit status cannot tell a container that never started from a program that failed, nor
a signal from an exit code. So the runtime only ever runs our `shim`, which dials a `keeper`
outside, and forks, executes and waits for the program as that keeper says.

    starter --- keeper --- apptainer, podman or docker --- shim --- the program
                   `--------------- a Unix socket ---------'

Each container job has one keeper, a process that lives outside the job's limits. The starter
itself uses only `handle` and `entering`, and imports them at its start, since an upgrade may change
what is on disk.

The keeper gets its image with `images`, starts the container with `session`, and runs the `program`
through `remote`. `runtime` is what `apptainer` and `engines` have in common, and `probe` finds the
options with which they work here.
"""
