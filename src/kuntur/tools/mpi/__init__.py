"""`kuntur-mpirun`, which starts MPI ranks in the nodes of a parallel job without ssh.

Every node runs the launcher, and so has an `agent`. The agents dial node 0's `hub`, which runs the
real mpirun. That one's remote `shell` hands each command to the hub, and the hub to the node's
agent, which runs it as a child. The daemon so started runs `rank` in place of each rank, which
asks the agent for that node's own program and tells it how the program ended.
"""

FOLDER_VARIABLE = "KUNTUR_MPI_FOLDER"
"""Names a node's private folder, which holds the sockets of its agent and its hub."""
