#!/bin/sh
# HTCondor's mp1script sources this to start an sshd on each node, so `exit` ends that script.
echo "Kuntur starts no sshd for a job, so mp1script and its like cannot run." >&2
echo "Use \`executable = kuntur-mpirun\`, with your program as the arguments." >&2
exit 1
