# A HOLD script runs when a job is held, and a job that fails takes the rest of its node along.
program note.sh <<<'echo "$*" >>"$HERE/trace"'
program node.sh <<<'(($1)) && exec sleep 80; exit 5'
printf '%s\n' 'executable = /bin/true' 'periodic_hold = NumHolds =?= undefined || NumHolds == 0' \
  'requirements = NumHolds =?= 1' queue >held.sub
printf '%s\n' 'executable = node.sh' 'arguments = $(Process)' 'queue 2' >pair.sub
cat >my.dag <<'EOF'
JOB held held.sub
SCRIPT HOLD held note.sh hold $JOB
JOB pair pair.sub
SCRIPT POST pair note.sh post $RETURN $JOB_COUNT $JOB_ABORT_COUNT
PARENT held CHILD pair
EOF
submit_dag my.dag
poll grep -qs hold trace
condor_release -constraint "DAGManJobId == $ID" >/dev/null
finish
cat trace
attr "$ID" ExitCode
