# A node's job carries the DAG's batch, its parents, its priority and its VARS, read from its DIR.
mkdir sub
program sub/node.sh <<<'echo "$*" >out'
printf '%s\n' 'executable = node.sh' 'late = file' 'early = file' 'arguments = $(early) $(late)' \
  'log = log' 'transfer_output_files = out' 'should_transfer_files = YES' queue >sub/node.sub
printf '%s\n' 'executable = /bin/true' 'batch_name = own' 'priority = 1' queue >true.sub
echo 'JOB B true.sub' >more.dag
echo 'DAGMAN_DEFAULT_APPEND_VARS = true' >my.config
cat >my.dag <<'EOF'
CONFIG my.config
JOB A true.sub
INCLUDE more.dag
JOB C node.sub DIR sub
VARS C PREPEND early="vars"
VARS C late="vars" +Colour="\"red\""
PRIORITY ALL_NODES 5
PARENT A B CHILD C
SET_JOB_ATTR Project = "peaks"
ENV SET GREETING=hello
SCRIPT POST C ../greet.sh
EOF
program greet.sh <<<'echo "$GREETING from ${PWD##*/}" >"$HERE/greeting"'
submit_dag -priority 2 my.dag
finish
attr "$ID" ExitCode Project JobBatchName JobBatchId | sed "s/$ID/ID/g"
condor_history -constraint "DAGManJobId == $ID" -af DAGNodeName JobPrio JobBatchName JobBatchId \
  Colour DAGParentNodeNames | sort | sed -E "s/\+$ID /+ID /; s/ $ID\.0 / ID.0 /"
show sub/out greeting
grep -h 'DAG Node' sub/log
events my.dag.nodes.log | tr ' ' '\n' | grep -v 016 | sort | uniq -c
