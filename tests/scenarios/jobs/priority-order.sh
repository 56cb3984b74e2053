# Of one user's jobs that wait for the same room, the highest priority goes first, then the lowest id.
program job.sh <<<'echo "$1" >>"$HERE/order"'
submit <<'EOF'
executable = job.sh
arguments = $(Process):$(level)
priority = $(level)
request_cpus = 9
hold = true
queue level in (0, 5, -3, 5, 20)
EOF
condor_release "$ID" >&2
finish
cat order
