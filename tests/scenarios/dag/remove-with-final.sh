# Removing a DAG removes its nodes and a SERVICE, runs the FINAL node, and leaves a rescue file.
program node.sh <<<'echo "$*" >>"$HERE/trace"; [[ $1 == @(slow|watch) ]] && exec sleep 80; true'
printf '%s\n' 'executable = node.sh' 'arguments = $(JOB) $(DAG_STATUS)' queue >node.sub
printf '%s\n' 'JOB '{quick,slow,never}' node.sub' 'PARENT quick CHILD slow' 'PARENT slow CHILD never' \
  'SERVICE watch node.sub' 'FINAL last node.sub' >my.dag
submit_dag my.dag
poll grep -qs slow trace
poll grep -qs watch trace
condor_rm "$ID" | mask
finish
nodes() { "$1" -constraint "DAGManJobId == $ID" -af DAGNodeName JobStatus | sort; }
drained() { [[ -z $(nodes condor_q) ]]; }
poll drained
sort trace
nodes condor_history
grep ^DONE my.dag.rescue001
