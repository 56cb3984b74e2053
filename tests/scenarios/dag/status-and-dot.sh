# A failed DAG's last word is in its ad, its NODE_STATUS_FILE, its DOT file and its rescue file.
program node.sh <<<'[[ $1 != B ]] || exit 3'
printf '%s\n' 'executable = node.sh' 'arguments = $(JOB)' queue >node.sub
printf '%s\n' 'JOB '{A,B,C}' node.sub' 'JOB D node.sub DONE' 'PARENT A D CHILD B' 'PARENT B CHILD C' \
  'RETRY B 1' 'NODE_STATUS_FILE status 1' 'DOT graph UPDATE' >my.dag
submit_dag my.dag
finish
attr "$ID" ExitCode DAG_Status DAG_Nodes{Total,Done,Failed,Futile,Unready,Queued} DAG_JobsSubmitted
grep -vE 'Timestamp|EndTime' status | sed -E 's/\([0-9]+\.0\.0\)/(ID)/'
grep -v 'status at' graph
grep -vE 'Created|RETRY' my.dag.rescue001
tail -1 my.dag.dagman.out | grep -o 'EXITING.*'
ls my.dag.lock
