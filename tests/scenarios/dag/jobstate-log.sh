# JOBSTATE_LOG has a line for each step of each attempt.
program node.sh <<<'exit $((!$1))'
printf '%s\n' 'executable = node.sh' 'arguments = $(RETRY)' queue >node.sub
printf '%s\n' 'JOB '{A,B}' node.sub' 'RETRY A 1' 'SCRIPT PRE A /bin/true' 'SCRIPT POST B /bin/true' \
  'PARENT A CHILD B' 'JOBSTATE_LOG states' >my.dag
submit_dag my.dag
finish
cut -d' ' -f2- states | sed -E 's/ [0-9]+\.0 / ID /'
