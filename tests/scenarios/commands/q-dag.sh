# A DAG is one batch in condor_q, and with -dag its id stands for its nodes too.
printf 'executable = /bin/true\nhold = true\nqueue\n' >held.sub
printf 'JOB A held.sub\nJOB B held.sub\nJOB C held.sub\nPARENT A B CHILD C\n' >my.dag
submit_dag my.dag
queued() { [[ $(condor_q -dag "$ID" -af ProcId | wc -l) == 3 ]]; }
poll queued
await "$ID" DAG_NodesTotal 3
condor_q "$ID" -af JobUniverse
condor_q -dag "$ID" -af DAGNodeName | sort
condor_q "$ID" | sed "s/+$ID /+ID /" | awk '/my.dag/ { print $2, $5, $6, $7, $8, $9 } /for query/'
condor_q -dag -nobatch "$ID" | awk '$1 == "ID" { print $2 } /\|-/ { print $2 }' | sort
