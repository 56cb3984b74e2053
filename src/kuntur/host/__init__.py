"""What a pool keeps on its own machine: the home, pid files, logs and sockets."""
