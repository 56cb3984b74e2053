# Scripts are told of the node, the DAG and the jobs, and PRE_SKIP and NOOP skip what they should.
program note.sh <<<'echo "${*:2}" >>"$HERE/trace"; exit $1'
program job.sh <<<'exit $1'
printf '%s\n' 'executable = job.sh' 'arguments = $(code)' 'queue $(count)' >node.sub
cat >my.dag <<'EOF'
JOB many node.sub
VARS many code="0" count="3"
SCRIPT PRE many note.sh 0 pre $NODE $RETRY $MAX_RETRIES $DAG_STATUS $FAILED_COUNT $NODE_COUNT
SCRIPT POST many note.sh 0 post $JOB_COUNT $RETURN $SUCCESS $PRE_SCRIPT_RETURN $EXIT_CODE_COUNTS
RETRY many 2
JOB skipped node.sub
SCRIPT PRE skipped note.sh 7 pre $JOB $DONE_COUNT
SCRIPT POST skipped note.sh 0 never
PRE_SKIP skipped 7
JOB noop absent.sub NOOP
SCRIPT POST noop note.sh 0 post $JOB $RETURN $PRE_SCRIPT_RETURN
JOB done absent.sub DONE
JOB bad node.sub
VARS bad code="4" count="1"
SCRIPT POST bad note.sh 1 post $JOB $RETURN $EXIT_CODES $RETRY
RETRY bad 1
JOB futile node.sub
FINAL last absent.sub NOOP
SCRIPT PRE last note.sh 0 final $DAG_STATUS $FAILED_COUNT $FUTILE_COUNT $DONE_COUNT
PARENT done CHILD many
PARENT many CHILD skipped
PARENT skipped CHILD noop
PARENT noop CHILD bad
PARENT bad CHILD futile
EOF
submit_dag my.dag
finish
cat trace
attr "$ID" ExitCode
