# What condor_submit prints for several clusters, a factory, no jobs, stdin and its limits.
said() {
  condor_submit "$@" >said 2>/dev/null
  echo "exit $?"
  for cluster in $(cluster_in_message <said) $(sed -nE 's/^(\*\* Proc )?([0-9]+)\.0.*/\2/p' said); do
    own "$cluster"
  done
  grep -v ' = ' said | sed -E 's/cluster [0-9]+/cluster ID/; s/[0-9]+\.([0-9])/ID.\1/g'
}
printf '%s\n' 'hold = true' 'executable = /bin/true' queue 'executable = /bin/false' 'queue 2' >two.sub
said two.sub
said --terse two.sub
printf '%s\n' 'hold = true' 'executable = /bin/true' >base.sub
said base.sub -a 'max_materialize = 2' -queue 5
said -file base.sub -queue 0
said -terse hold=true executable=/bin/true -queue 2 </dev/null
{ cat base.sub; echo 'queue 2'; } >job.sub
said - <job.sub
said -dry-run ads job.sub
status 'no queue statement' condor_submit base.sub
status 'two queue statements' condor_submit job.sub -queue 1
status -maxjobs condor_submit -maxjobs 1 job.sub
status '-dry-run with no submit file' condor_submit -dry-run job.sub
wc -l <job.sub
