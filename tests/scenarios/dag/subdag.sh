# A sub-DAG has a runner of its own, and its retry goes on from its own rescue file.
mkdir inner
program inner/node.sh <<<'echo "$1" >>"$HERE/trace"; [[ $1 != Y || $(grep -c Y "$HERE/trace") == 2 ]]'
printf '%s\n' 'executable = node.sh' 'arguments = $(JOB)' queue >inner/node.sub
printf '%s\n' 'JOB '{X,Y}' node.sub' 'PARENT X CHILD Y' >inner/inner.dag
printf '%s\n' 'SUBDAG EXTERNAL part inner.dag DIR inner' 'RETRY part 1' 'JOB Z node.sub DIR inner' \
  'PARENT part CHILD Z' >my.dag
submit_dag -batch-name whole my.dag
finish
paste -sd' ' trace
attr "$ID" ExitCode
condor_history -constraint "DAGManJobId == $ID" -af DAGNodeName JobUniverse ExitCode JobBatchName | sort
ls inner/*.rescue*
