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
    policy:onlyregisteredcheckpointdestinations feature:uwcs_desktop_policy_values
    feature:assignaccountinggroup feature:assignprojectname
    feature:setjobattrfromusermap feature:scheddusermapfile feature:oneshotcronhook
    feature:periodiccronhook feature:continuouscronhook feature:startdcrononeshot
    feature:startdcronperiodic feature:startdcroncontinuous feature:scheddcrononeshot
    feature:scheddcronperiodic feature:scheddcroncontinuous feature:krb feature:oauth
    feature:commoncloudattributesaws feature:commoncloudattributesgoogle feature:hpc_annex
    feature:jobshaveinstanceids feature:pelicanretrypolicy feature:defaultcheckpointdestination
    experimental:had experimental:hadsharedport experimental:hadfixedport
    experimental:hadreplication
"""

_NEVER_SUSPEND = """
        IS_OWNER = START is false
        WANT_SUSPEND = False
        SUSPEND = False
        CONTINUE = True
        WANT_VACATE = True
        KILL = False
        MaxJobRetirementTime = 0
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
    "feature:gpus": """
        MACHINE_RESOURCE_INVENTORY_GPUs = condor_gpu_discovery $(0) $(GPU_DISCOVERY_EXTRA)
    """,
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
    "feature:policy_expr_fragments": "PolicyExprFragments = 1",  # they are all stock macros
    "feature:policy_hours_to_start": """
        WorkdayBeginHour = $(1:8)
        WorkdayEndHour = $(2:17)
        WorkweekFirstDay = $(3:0)
        if $(3?)
            WorkweekLastDay = $(4:5)
        else
            WorkweekLastDay = 6
        endif
        IsWorkday = (ClockDay >= $(WorkweekFirstDay) && ClockDay <= $(WorkweekLastDay))
        IsWeekend = (!$(IsWorkday))
        RunJobsHours = ($(IsWeekend) || ClockMin < ($(WorkdayBeginHour)) * 60 - 30 \\
            || ClockMin > ($(WorkdayEndHour)) * 60)
        NoJobsHours = ($(IsWorkday) && ClockMin > ($(WorkdayBeginHour)) * 60 - 10 \\
            && ClockMin < ($(WorkdayEndHour)) * 60)
    """,
    "policy:desktop": """
        START = KeyboardIdle > $(StartIdleTime) \\
            && ($(CpuIdle) || State != "Unclaimed" && State != "Owner")
        IS_OWNER = START is false
        SUSPEND = $(KeyboardBusy) || $(CpuBusy) && $(ActivationTimer) > 90
        WANT_SUSPEND = ($(IsVanilla) || $(SmallJob) || $(KeyboardNotBusy)) && ($(SUSPEND))
        CONTINUE = $(CpuIdle) && KeyboardIdle > $(ContinueIdleTime) && $(ActivityTimer) > 10
        PREEMPT = Activity == "Suspended" && $(ActivityTimer) > $(MaxSuspendTime) \\
            || SUSPEND && !WANT_SUSPEND
        WANT_VACATE = $(IsVanilla) || $(ActivationTimer) > 10 * $(MINUTE)
        KILL = False
        MaxJobRetirementTime = 0
    """,
    "policy:uwcs_desktop": "use POLICY : DESKTOP",
    "policy:desktop_idle": f"""
        {_NEVER_SUSPEND}
        PreemptKeyboardIdleTime = 60
        START = KeyboardIdle > $(StartIdleTime) && $(CpuIdle)
        PREEMPT = KeyboardIdle < $(PreemptKeyboardIdleTime) || $(CpuBusy)
        if $(1?)
            use FEATURE : POLICY_HOURS_TO_START($(1+))
        endif
        if defined RunJobsHours
            START = $(RunJobsHours) || $(START)
            PREEMPT = $(NoJobsHours) && ($(PREEMPT))
        endif
    """,
    "policy:desktop_hours": f"""
        {_NEVER_SUSPEND}
        use FEATURE : POLICY_HOURS_TO_START($(1+))
        START = $(RunJobsHours)
        PREEMPT = $(NoJobsHours)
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
        MaxJobRetirementTime = ifThenElse(($($(1))) is true, -1, $(MaxJobRetirementTime:0))
    """,
    "policy:want_hold_if": """
        if ! $(3?)
            error : WANT_HOLD_IF needs the name of a condition, a subcode and a reason
        endif
        use POLICY : PREEMPT_IF($(1))
        WANT_HOLD = ($($(1))) || ($(WANT_HOLD:false))
        WANT_HOLD_SUBCODE = ifThenElse(($($(1))) is true, $(2), $(WANT_HOLD_SUBCODE:undefined))
        WANT_HOLD_REASON = ifThenElse(($($(1))) is true, "$(3+)", $(WANT_HOLD_REASON:undefined))
    """,
}

# Each gives a PREEMPT_IF_ and a HOLD_IF_ template: the condition's macro, its text, the subcode.
_EXCESSES = {
    "cpus_exceeded": ("CPU_EXCEEDED", "(CpusUsage ?: 0) > Cpus + 0.8", 101),
    "memory_exceeded": ("MEMORY_EXCEEDED", "(MemoryUsage ?: 0) > Memory", 102),
    "runtime_exceeds": ("RUNTIME_EXCEEDS", "$(ActivationTimer) > $(MAX_JOB_RUNTIME)", 103),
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


def template_names() -> list[str]:
    """Each `category:name` that may be used, in lower case."""
    policies = [f"policy:{verb}_if_{each}" for verb in ("preempt", "hold") for each in _EXCESSES]
    return sorted([*_TEMPLATES, *_UNNEEDED.split(), *_NOT_APPLIED.split(), *policies])


def is_applied(template: str) -> bool:
    return template.lower() not in _NOT_APPLIED.split()


def _excess_policy(excess: str, *, hold: bool) -> str:
    macro, condition, subcode = _EXCESSES[excess]
    lines = [f"{macro} = ({condition})"]
    complaint = f"the job used more {excess.partition('_')[0]} than it was given"
    if excess == "runtime_exceeds":
        lines.append("MAX_JOB_RUNTIME = $(1:24 * $(HOUR))")
        complaint = "the job ran for longer than this machine's limit of $(MAX_JOB_RUNTIME) s"
    if hold:
        code, reason = f"$(HOLD_SUBCODE_{macro}:{subcode})", f"HOLD_REASON_{macro}"
        lines.append(f"{reason} = {complaint}")
        lines.append(f"use POLICY : WANT_HOLD_IF({macro}, {code}, $({reason}))")
    else:
        lines.append(f"use POLICY : PREEMPT_IF({macro})")
    return "\n".join(lines)
