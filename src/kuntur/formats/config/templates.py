"""What `use CATEGORY : name` stands for.

A template sets the knobs that HTCondor's would, as far as they bear on jobs. Where Kuntur does not
apply such a knob, the usual warning follows. The others are unneeded here, or warn outright.
"""

_UNNEEDED = """
    security:host_based security:with_authentication security:strong security:user_based
    security:get_htcondor_idtokens security:recommended security:recommended_v9_0
    security:recommended_v24_0 security:fips feature:remote_config feature:remote_runtime_config
    feature:gpusmonitor feature:monitor feature:childcollector feature:ganglia feature:adstash
    feature:librarian feature:pelicancache feature:testingmode_policy_values upgrade:discard
    upgrade:discardx upgrade:discardif upgrade:discardifx upgrade:discard_vmware
    experimental:collectornode policy:startd_publish_cpususage
"""
_NOT_APPLIED = """
    policy:desktop policy:desktop_idle policy:desktop_hours policy:uwcs_desktop
    policy:onlyregisteredcheckpointdestinations feature:uwcs_desktop_policy_values
    feature:policy_hours_to_start feature:assignaccountinggroup feature:assignprojectname
    feature:setjobattrfromusermap feature:scheddusermapfile feature:oneshotcronhook
    feature:periodiccronhook feature:continuouscronhook feature:startdcrononeshot
    feature:startdcronperiodic feature:startdcroncontinuous feature:scheddcrononeshot
    feature:scheddcronperiodic feature:scheddcroncontinuous feature:krb feature:oauth
    feature:commoncloudattributesaws feature:commoncloudattributesgoogle feature:hpc_annex
    feature:jobshaveinstanceids feature:pelicanretrypolicy feature:defaultcheckpointdestination
    experimental:had experimental:hadsharedport experimental:hadfixedport
    experimental:hadreplication
"""

_TEMPLATES = {
    "role:personal": """
        CONDOR_HOST = 127.0.0.1
        DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR STARTD SCHEDD
    """,
    "role:submit": "DAEMON_LIST += SCHEDD",
    "role:execute": "DAEMON_LIST += STARTD",
    "role:centralmanager": "DAEMON_LIST += COLLECTOR NEGOTIATOR",
    "role:get_htcondor_submit": "use ROLE : Submit",
    "role:get_htcondor_execute": "use ROLE : Execute",
    "role:get_htcondor_central_manager": "use ROLE : CentralManager",
    "feature:gpus": "MACHINE_RESOURCE_INVENTORY_GPUs = condor_gpu_discovery -properties $(0)",
    "feature:partitionableslot": """
        SLOT_TYPE_$(1:1) = $(2+:100%)
        SLOT_TYPE_$(1:1)_PARTITIONABLE = true
        NUM_SLOTS_TYPE_$(1:1) = 1
    """,
    "feature:staticslots": """
        SLOT_TYPE_$(1:1) = $(3+)
        SLOT_TYPE_$(1:1)_PARTITIONABLE = false
        NUM_SLOTS_TYPE_$(1:1) = $(2:$(NUM_CPUS))
    """,
    "feature:policy_expr_fragments": """
        PolicyExprFragments = 1
        NonCondorLoadAvg = (LoadAvg - CondorLoadAvg)
        CpuIdle = ($(NonCondorLoadAvg) <= $(BackgroundLoad))
        CpuBusy = ($(NonCondorLoadAvg) >= $(HighLoad))
        ConsoleBusy = (ConsoleIdle < $(MINUTE))
        KeyboardBusy = (KeyboardIdle < $(MINUTE))
        KeyboardNotBusy = (!$(KeyboardBusy))
        JustCPU = ($(CpuBusy) && $(KeyboardNotBusy))
        MachineBusy = ($(CpuBusy) || $(KeyboardBusy))
        ActivationTimer = (JobStart is undefined ? 0 : time() - JobStart)
    """,
    "policy:always_run_jobs": """
        START = True
        CONTINUE = True
        WANT_VACATE = True
        WANT_SUSPEND = False
        SUSPEND = False
        PREEMPT = False
        KILL = False
        MaxJobRetirementTime = 2147483647
    """,
    "policy:limit_job_runtimes": """
        MAX_JOB_RUNTIME = $(1:24 * $(HOUR))
        PREEMPT = Activity == "Busy" && $(ActivityTimer) > $(MAX_JOB_RUNTIME)
        MaxJobRetirementTime = $(MAX_JOB_RUNTIME) + 120
    """,
    "policy:preempt_if": """
        if ! $(1?)
            error : PREEMPT_IF needs the name of a macro that holds the condition
        endif
        PREEMPT = ($($(1))) || ($(PREEMPT:false))
        WANT_SUSPEND = ($($(1))) isnt true && ($(WANT_SUSPEND:true))
        MaxJobRetirementTime = ifThenElse($($(1)), -1, $(MaxJobRetirementTime:0))
    """,
    "policy:want_hold_if": """
        if ! $(3?)
            error : WANT_HOLD_IF needs the name of a condition, a subcode and a reason
        endif
        use POLICY : PREEMPT_IF($(1))
        WANT_HOLD = ($($(1))) || ($(WANT_HOLD:false))
        WANT_HOLD_SUBCODE = ifThenElse($($(1)), $(2), $(WANT_HOLD_SUBCODE:undefined))
        WANT_HOLD_REASON = ifThenElse($($(1)), "$(3+)", $(WANT_HOLD_REASON:undefined))
    """,
}

# Each gives a PREEMPT_IF_ and a HOLD_IF_ template: the condition's macro, its text, the subcode.
_EXCESSES = {
    "cpus_exceeded": ("CPU_EXCEEDED", "CpusUsage > Cpus + 0.8", 101),
    "memory_exceeded": ("MEMORY_EXCEEDED", "(MemoryUsage ?: 0) > Memory", 102),
    "runtime_exceeds": (
        "RUNTIME_EXCEEDS",
        "time() - JobCurrentStartDate > $(MAX_JOB_RUNTIME)",
        103,
    ),
    "disk_exceeded": ("DISK_EXCEEDED", "(DiskUsage ?: 0) > Disk", 104),
}


def find_template(category: str, name: str) -> str | None:
    key = f"{category}:{name}".lower()
    unneeded, not_applied = _UNNEEDED.split(), _NOT_APPLIED.split()
    if not name:
        known = (*_TEMPLATES, *unneeded, *not_applied)
        return "" if any(template.startswith(key) for template in known) else None
    if key in unneeded:
        return ""
    if key in not_applied:
        return "warning : Kuntur does not apply this template, so jobs run as if it were not used."
    action, _, excess = key.partition("_if_")
    if action in ("policy:preempt", "policy:hold") and excess in _EXCESSES:
        return _excess_policy(excess, hold=action == "policy:hold")
    return _TEMPLATES.get(key)


def _excess_policy(excess: str, *, hold: bool) -> str:
    macro, condition, subcode = _EXCESSES[excess]
    lines = [f"{macro} = ({condition})"]
    if excess == "runtime_exceeds":
        lines.append("MAX_JOB_RUNTIME = $(1:24 * $(HOUR))")
    if hold:
        resource = excess.partition("_")[0]
        code, reason = f"$(HOLD_SUBCODE_{macro}:{subcode})", f"HOLD_REASON_{macro}"
        lines.append(f"{reason} = the job used more {resource} than it was given")
        lines.append(f"use POLICY : WANT_HOLD_IF({macro}, {code}, $({reason}))")
    else:
        lines.append(f"use POLICY : PREEMPT_IF({macro})")
    return "\n".join(lines)
