"""Knobs that ask for something that Kuntur does not do. Each reason goes on from a colon."""

_LEVELS = "{READ,WRITE,DAEMON,ADMINISTRATOR,CONFIG,OWNER,NEGOTIATOR,CLIENT}"

UNSUPPORTED = {
    # Submitting and the queue
    "there are no job transforms. SUBMIT_ATTRS, APPEND_REQUIREMENTS and JOB_DEFAULT_* do some of "
    "their work": "JOB_TRANSFORM_NAMES JOB_TRANSFORM_*",
    "there are no submit requirements. SYSTEM_PERIODIC_HOLD can hold such jobs instead": """
        SUBMIT_REQUIREMENT_NAMES SUBMIT_REQUIREMENT_* SUBMIT_REQUEST_MISSING_UNITS
    """,
    "a site cannot add submit commands. Use SUBMIT_TEMPLATE_NAMES, or `+Name = value`": """
        EXTENDED_SUBMIT_{COMMANDS,HELPFILE}
    """,
    "the knob is called STARTD_ATTRS": "STARTD_EXPRS SYSTEM_STARTD_ATTRS",
    "the knob is called SUBMIT_ATTRS": "SUBMIT_EXPRS SYSTEM_SUBMIT_ATTRS",
    "use MAX_JOBS_PER_SUBMISSION": "SUBMIT_MAX_PROCS_IN_CLUSTER=0",
    "use APPEND_REQUIREMENTS, APPEND_RANK or DEFAULT_RANK, which hold for every universe": """
        {APPEND_REQ,APPEND_RANK,DEFAULT_RANK}_VANILLA {APPEND_REQ,APPEND_RANK,DEFAULT_RANK}_*
    """,
    "the only defaults for jobs are those that `kuntur config 'JOB_DEFAULT_*'` lists": """
        JOB_DEFAULT_*
    """,
    "submit always does as HTCondor does by default": """
        SUBMIT_GENERATE_CUSTOM_RESOURCE_REQUIREMENTS=true SCHEDD_ALLOW_LATE_MATERIALIZE=true
        SUBMIT_CONTAINER_NEVER_XFER_ABSOLUTE_CMD=false {,DAGMAN_}LOG_ON_NFS_IS_ERROR=false
    """,
    "there are no interactive submits. Submit a `sleep`, then use `kuntur shell`": """
        INTERACTIVE_SUBMIT_{FILE,CMD_OVERRIDE,ARGS_OVERRIDE}
    """,
    "there are no job sets. A batch name groups jobs": "USE_JOBSETS=false",
    "cluster numbers count up from 1": """
        SCHEDD_CLUSTER_{INITIAL,INCREMENT}_VALUE=1 SCHEDD_CLUSTER_MAXIMUM_VALUE=0
    """,
    "only counts limit these universes: MAX_RUNNING_LOCAL_JOBS, MAX_RUNNING_SCHEDULER_JOBS and "
    "MAX_JOBS_RUNNING": "START_{LOCAL,SCHEDULER,VANILLA}_UNIVERSE=true CURB_MATCHMAKING=false",
    "starts and stops are not paced. Use MAX_JOBS_RUNNING or MAX_CONCURRENT_UPLOADS": """
        JOB_{START,STOP}_DELAY=0 JOB_{START,STOP}_COUNT=1 MAX_NEXT_JOB_START_DELAY
    """,
    "a site's policy for jobs is SYSTEM_PERIODIC_HOLD, _RELEASE, _REMOVE and _VACATE": """
        SYSTEM_ON_EXIT_{HOLD,REMOVE}=false SYSTEM_ON_VACATE_COOL_DOWN=false SYSTEM_MAX_RELEASES=-1
        SCHEDULER_UNIVERSE_COOL_DOWN_DURATION=0
    """,
    "a removed job gets its `kill_sig` first, unless `kuntur rm --force` removes it": """
        GRACEFULLY_REMOVE_JOBS=true
    """,
    "a job records the machine's attributes that its own `job_machine_attrs` names": """
        SYSTEM_JOB_MACHINE_ATTRS=cpus,slotweight SYSTEM_JOB_MACHINE_ATTRS_HISTORY_LENGTH=1
    """,
    "the server has no ad to add to": "{SCHEDD,MASTER,COLLECTOR,NEGOTIATOR}_{ATTRS,EXPRS}",
    "`condor_q` always ends with today's totals": "CONDOR_Q_SHOW_OLD_SUMMARY=false",
    "all spooled files are under SPOOL, with permissions of its own choosing": """
        ALTERNATE_JOB_SPOOL JOB_SPOOL_PERMISSIONS=user CHOWN_JOB_SPOOL_FILES=false
    """,
    # Records
    "its history is not a file. Limit it with MAX_HISTORY_DAYS or MAX_HISTORY_JOBS": """
        MAX_HISTORY_{LOG,ROTATIONS} ROTATE_HISTORY_{DAILY,MONTHLY}=false
    """,
    "it writes no files of finished jobs or attempts. Read `kuntur history --json`": """
        PER_JOB_HISTORY_DIR JOB_EPOCH_HISTORY{,_DIR} MAX_EPOCH_HISTORY_{LOG,ROTATIONS}
        STARTD_HISTORY HISTORY_CONTAINS_JOB_ENVIRONMENT=true
    """,
    "there is no event log for the whole pool, only each job's own `log`": """
        EVENT_LOG MAX_EVENT_LOG EVENT_LOG_{MAX_SIZE,MAX_ROTATIONS,ROTATION_LOCK,FSYNC,LOCKING}
        EVENT_LOG_{COUNT_EVENTS,FORMAT_OPTIONS,USE_XML,JOB_AD_INFORMATION_ATTRS}
    """,
    "a job's submit file alone chooses the format of its event log": """
        DEFAULT_USERLOG_FORMAT_OPTIONS=iso_date WANT_XML_LOG=false
    """,
    "the pool's logs are files in LOG, with one format, and there is no audit log": """
        LOG_TO_SYSLOG=false {SCHEDD,SHARED_PORT}_AUDIT_LOG
    """,
    "it keeps no history of the pool. A monitor can read /metrics, or `kuntur status --json`": """
        KEEP_POOL_HISTORY=false POOL_HISTORY_* CONDOR_VIEW_{HOST,CLASSAD_TYPES} COLLECTOR_FORWARD_*
        GANGLIA_* GANGLIAD_* MONITOR_{MULTIPLE_COLLECTORS,COLLECTOR} MONITOR_COLLECTOR_* ADSTASH_*
        SCHEDD_{COLLECT,EXPIRE}_STATS_* STATISTICS_TO_PUBLISH{,_LIST} GPU_MONITOR
    """,
    # Matching
    "there is no preemption by priority. A machine's RANK and PREEMPT do evict jobs": """
        {,SCHEDD_}PREEMPTION_REQUIREMENTS=false NEGOTIATOR_CONSIDER_EARLY_PREEMPTION=false
        ALLOW_PSLOT_PREEMPTION=false
    """,
    "only the job's `rank` orders the slots. DEFAULT_RANK and APPEND_RANK can set it": """
        NEGOTIATOR_{PRE,POST}_JOB_RANK NEGOTIATOR_DEPTH_FIRST=false
    """,
    "every slot and job takes part in matching. Use START or APPEND_REQUIREMENTS": """
        NEGOTIATOR_{SLOT,SLOT_POOLSIZE,SUBMITTER,JOB}_CONSTRAINT=true
        GROUP_DYNAMIC_MACH_CONSTRAINT=true NEGOTIATOR_MATCH_EXPRS
    """,
    "shares always follow priorities, quotas and SLOT_WEIGHT": """
        GROUP_SORT_EXPR NEGOTIATOR_{USE_SLOT_WEIGHTS,USE_WEIGHTED_DEMAND,STRICT_ENFORCE_QUOTA}=true
        NEGOTIATOR_{DISCOUNT_SUSPENDED_RESOURCES,IGNORE_USER_PRIORITIES}=false SCHEDD_SLOT_WEIGHT
        SCHEDD_USE_SLOT_WEIGHT=true ACCOUNTING_DOMAIN {USE,MAX}_GLOBAL_JOB_PRIOS=false
    """,
    "parallel jobs take their turn by their users' shares, as other jobs do": """
        DEDICATED_SCHEDULER_USE_FIFO=false
    """,
    "there is no flocking and no job router. A worker can serve several servers instead": """
        FLOCK_{TO,FROM,NEGOTIATOR_HOSTS,COLLECTOR_HOSTS,INCREMENT,BY_DEFAULT} MIN_FLOCK_LEVEL
        JOB_ROUTER_* MAX_JOB_MIRROR_UPDATE_LAG
    """,
    # Machines
    "there are no hooks or wrappers for jobs. STARTER_JOB_ENVIRONMENT can set their variables": """
        USER_JOB_WRAPPER *_HOOK_* FETCHWORKDELAY STARTER_ALLOW_JOB_PRE_AND_POST_CMD=false
    """,
    "it runs no periodic probes. Have cron give `kuntur reconfig` the values for STARTD_ATTRS": """
        {STARTD,SCHEDD}_CRON_JOBLIST {STARTD,SCHEDD}_CRON_*
    """,
    "it runs no benchmarks, so slots have no Mips or KFlops": """
        RUNBENCHMARKS=false BENCHMARKTIMER BENCHMARKS_*
    """,
    "write the knob without _VANILLA, and test $(IsVanilla) in it": """
        {WANT_SUSPEND,SUSPEND,CONTINUE,PREEMPT,WANT_VACATE,KILL}_VANILLA
    """,
    "a slot's ad gets only what STARTD_ATTRS lists, and nothing of jobs or other slots": """
        {,SYSTEM_}STARTD_{LATCH_EXPRS,SLOT_ATTRS,JOB_ATTRS} STARTD_JOB_EXPRS
        STARTD_PARTITIONABLE_SLOT_ATTRS NEGOTIATOR_CROSS_SLOT_PRIOS=false
    """,
    "there are no consumption policies. MODIFY_REQUEST_EXPR_* rounds cores, memory and disk": """
        CONSUMPTION_POLICY=false CONSUMPTION_* MODIFY_REQUEST_EXPR_* NUM_CLAIMS
        MUST_MODIFY_REQUEST_EXPRS=false
    """,
    "there is no backfill. Submit such work with `nice_user = true`": """
        ENABLE_BACKFILL=false BACKFILL_SYSTEM {START,EVICT}_BACKFILL BOINC_*
    """,
    "a dynamic slot has no account of its own. Set SLOT<N>_USER, or nothing, for a guest uid for "
    "each user": "SLOT#_*_USER",
    "a slot or type has only its own policy, STARTD_ATTRS and the attributes that it lists": """
        SLOT#_*=false SLOT_TYPE_#_*=false
    """,
    "each device goes to one job at a time, and a job with none gets an empty variable": """
        SHARED_MACHINE_RESOURCE_* ENVIRONMENT_VALUE_FOR_UNASSIGNED*=10000
    """,
    "set NUM_CPUS, which may be an expression such as min({$(DETECTED_CPUS), 8})": "MAX_NUM_CPUS=0",
    "slots are always called slot1, slot2 and so on": "STARTD_RESOURCE_PREFIX=slot",
    "every slot sees the same KeyboardIdle, which comes from the machine's terminals": """
        SLOTS_CONNECTED_TO_{CONSOLE,KEYBOARD} DISCONNECTED_KEYBOARD_IDLE_BOOST CONSOLE_DEVICES
        KBDD_BUMP_CHECK_{SIZE,AFTER_IDLE_TIME} KEYBOARD_CPUS
    """,
    "machines are not drained by rule. Room is reserved for large jobs (RESERVATION_TIME), and "
    "there is `kuntur drain`": "DEFRAG_* DEFAULT_DRAINING_START_EXPR=false",
    "it does not put machines to sleep, wake them, restart them or list absent ones": """
        HIBERNATE{,_CHECK_INTERVAL}=0 UNHIBERNATE HIBERNATION_* LINUX_HIBERNATION_METHOD ROOSTER_*
        OFFLINE_EXPIRE_ADS_AFTER ABSENT_{REQUIREMENTS,EXPIRE_ADS_AFTER} EXPIRE_INVALIDATED_ADS=false
        COLLECTOR_PERSISTENT_AD_LOG STARTD_REHOME_ALLOW_REBOOT=false STARTD_REBOOT_COMMAND
    """,
    "no expression stops a server or worker, and nothing is run when one stops": """
        DAEMON_SHUTDOWN{,_FAST}=false STARTD_NOCLAIM_SHUTDOWN=0 DEFAULT_MASTER_SHUTDOWN_SCRIPT
        MASTER_SHUTDOWN_*
    """,
    # Running jobs
    "a site cannot renice jobs or pin them to cores": """
        {JOB,SCHED_UNIV}_RENICE_INCREMENT=0 {ASSIGN,ENFORCE}_CPU_AFFINITY=false
    """,
    "a job is held when it passes its `request_memory`, counting swap and not the page cache": """
        CGROUP_MEMORY_LIMIT_POLICY=hard CGROUP_{HARD,SOFT,LOW}_MEMORY_LIMIT{,_EXPR}
        CGROUP_IGNORE_CACHE_MEMORY=true DISABLE_SWAP_FOR_JOB=true STARTER_ALWAYS_HOLD_ON_OOM=true
        MEMORY_USAGE_METRIC STARTER_RLIMIT_AS=0 USE_PSS=false RESERVED_SWAP=0
        {USE_CGROUPS_FOR_LOCAL_UNIVERSE,LOCAL_UNIVERSE_CGROUP_ENFORCEMENT}=false
    """,
    "outside containers, jobs share the machine's /tmp, network, devices and processes": """
        MOUNT_UNDER_SCRATCH=false|"" NAMED_CHROOT
        {USE_PID_NAMESPACES,PER_JOB_NAMESPACES,NO_JOB_NETWORKING}=false
        {MOUNT_PRIVATE_DEV_SHM,STARTER_HIDE_GPU_DEVICES}=false
    """,
    "a sandbox is a plain, private folder in EXECUTE, whose size is measured from time to time": """
        {STARTD_ENFORCE_DISK_LIMITS,ENCRYPT_EXECUTE_DIRECTORY}=false LVM_* THINPOOL_*
        JOB_EXECDIR_PERMISSIONS=user ALLOW_COMMON_FILES_ON_LVS=false KEEP_OUTPUT_SANDBOX=false
    """,
    "a job runs as its owner only if UID_DOMAIN is the same and the account exists": """
        SOFT_UID_DOMAIN=false TRUST_{,LOCAL_}UID_DOMAIN=true SHADOW_RUN_UNKNOWN_USER_JOBS=false
    """,
    "a job always has HOME, which its `environment` can change": "STARTER_SETS_HOME_ENV=true",
    "ENABLE_SSH_TO_JOB, on the workers, says which jobs may be entered": """
        SCHEDD_ENABLE_SSH_TO_JOB=true
    """,
    "use DOCKER_EXTRA_ARGUMENTS": "DOCKER_{SHM_SIZE,NETWORK_NAME,RUN_UNDER_INIT}",
    "it leaves images to the engine, and never deletes one": """
        DOCKER_{IMAGE_CACHE_SIZE,TRUST_LOCAL_IMAGES,SKIP_IMAGE_ARCH_CHECK,PAT_PRODUCER}
    """,
    "use SINGULARITY_EXTRA_ARGUMENTS or SINGULARITY_BIND_EXPR": """
        SINGULARITY_{USE_PID_NAMESPACES,VERBOSITY,ALLOWED_JOB_ENV_VARS,IGNORE_MISSING_BIND_TARGET}
        SINGULARITY_{MOUNT_HOME,ADD_ROCM_FLAG}=false
    """,
    "use SINGULARITY_JOB and SINGULARITY_IMAGE_EXPR": """
        USE_DEFAULT_CONTAINER=false DEFAULT_CONTAINER_IMAGE
    """,
    # Files
    "the folders of remapped outputs are made as they are needed": """
        ALLOW_TRANSFER_REMAP_TO_MKDIR=true
    """,
    "only MAX_CONCURRENT_UPLOADS and MAX_CONCURRENT_DOWNLOADS limit transfers": """
        MAX_CONCURRENT_UPLOADS_PER_USER=0 FILE_TRANSFER_DISK_LOAD_THROTTLE=0
        FILE_TRANSFER_DISK_LOAD_THROTTLE_* BYTES_REQUIRED_TO_QUEUE_FOR_TRANSFER
        MAX_TRANSFER_QUEUE_AGE TRANSFER_QUEUE_USER_EXPR
    """,
    "a plugin in FILETRANSFER_PLUGINS is not tested first, and runs with the job's rights": """
        RUN_FILETRANSFER_PLUGINS_WITH_ROOT=false *_TEST_URL STASH_PLUGIN SIGN_S3_URLS=false
    """,
    "it publishes no inputs on a web server. Workers cache them (INPUT_CACHE_MB)": """
        ENABLE_HTTP_PUBLIC_FILES=false HTTP_PUBLIC_FILES_*
    """,
    "a job's latest checkpoint is kept in SPOOL, and nowhere else": """
        CHECKPOINT_DESTINATION_MAPFILE DEFAULT_NUM_EXTRA_CHECKPOINTS=0 PERIODIC_CHECKPOINT=false
        {,PREEN_,SCHEDD_}CHECKPOINT_CLEANUP_TIMEOUT MAX_CHECKPOINT_CLEANUP_PROCS
    """,
    # Access
    "its lists are ALLOW_ and DENY_ with READ, WRITE, DAEMON or ADMINISTRATOR": f"""
        {{,HOST}}{{ALLOW,DENY}}_{_LEVELS}=false {{,HOST}}{{ALLOW,DENY}}_{_LEVELS}_*=false
        {{,HOST}}{{ALLOW,DENY}}_ADVERTISE*=false COLLECTOR_REQUIREMENTS=true
        ALLOW_SUBMIT_FROM_KNOWN_USERS_ONLY=false ALLOW_ADMIN_COMMANDS=true
    """,
    "only a job's owner and QUEUE_SUPER_USERS may change it": "QUEUE_ALL_USERS_TRUSTED=false",
    "an administrator may make a token for anyone but root": "QUEUE_SUPER_USER_MAY_IMPERSONATE",
    "set the knob without SYSTEM_ instead": "SYSTEM_{IMMUTABLE,PROTECTED,SECURE}_JOB_ATTRS",
    "it knows local users by their accounts, and all others by tokens": """
        SEC_DEFAULT_AUTHENTICATION_METHODS SEC_*_AUTHENTICATION_METHODS CERTIFICATE_MAPFILE
        USER_MAPFILE AUTH_SSL_REQUIRE_CLIENT_{CERTIFICATE,MAPPING}=false KERBEROS_* GSI_* GRIDMAP
        AUTH_SSL_CLIENT_{CERTFILE,KEYFILE} AUTH_SSL_{ALLOW_CLIENT_PROXY,USE_VOMS_IDENTITY}=false
        AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR=false USE_VOMS_ATTRIBUTES=false SCITOKENS_*
        SEC_SCITOKENS_* SEC_ENABLE_SCITOKEN_EXCHANGE=false SEC_CLAIMTOBE_* FS_REMOTE_DIR
    """,
    "use `kuntur token revoke`": "SEC_TOKEN_REVOCATION_EXPR=false",
    "TOKEN_LIFETIME and MAX_TOKENS_PER_USER limit tokens": """
        SEC_TOKEN_{MAX_AGE,REQUEST_LIMITS} SEC_ENABLE_TOKEN_FETCH=true
    """,
    "it gets and renews no Kerberos tickets, OAuth tokens or X.509 proxies for jobs": """
        CREDD_* CRED_{SUPER_USERS,MIN_TIME_LEFT} *CREDMON_* SEC_CREDENTIAL_* CONDOR_CREDENTIAL_DIR
        TRUSTED_VAULT_HOSTS *_PELICAN_* *_CLIENT_{ID,SECRET_FILE} *_{AUTHORIZATION,TOKEN}_URL
        *_RETURN_URL_SUFFIX DELEGATE_{,FULL_}JOB_GSI_CREDENTIALS=false DELEGATE_JOB_GSI_*
        SHADOW_CHECKPROXY_INTERVAL HOLD_JOB_IF_CREDENTIAL_EXPIRES=false USE_KEYRING_SESSIONS=false
        KEYRING_SESSION_CREATION_TIMEOUT DAGMAN_PRODUCE_JOB_CREDENTIALS=false PLACEMENTD_*
    """,
    "settings are changed on each machine, with `kuntur reconfig KNOB=VALUE`": """
        ENABLE_{RUNTIME,PERSISTENT}_CONFIG=false PERSISTENT_CONFIG_DIR *SETTABLE_ATTRS*
        RUNTIME_CONFIG_ADMIN
    """,
    # The language
    "ClassAds have no user maps, and no functions of a site's own": """
        CLASSAD_USER_{LIBS,PYTHON_MODULES,PYTHON_LIB} CLASSAD_USER_MAP* *_CLASSAD_USER_MAP_NAMES
        CLASSAD_ENABLE_USER_HOME=true STRICT_CLASSAD_EVALUATION=false PLUGINS PLUGIN_DIR
    """,
    "a user's own settings go in $KUNTUR_HOME/config.d": "USER_CONFIG_FILE",
    "write the `use` line itself, inside an `if`": "AUTO_USE_*=false",
    # Whole subsystems
    "there is no grid universe": """
        GRIDMANAGER_* *_GAHP *_GAHP_* GAHP_* CGAHP_* EC2_RESOURCE_TIMEOUT BLAHPD_LOCATION
        CONDORC_ATTRS_TO_COPY CONDOR_GATEKEEPER
    """,
    "there is no vm universe": """
        VM_{TYPE,MEMORY,MAX_MEMORY,MAX_NUMBER,STATUS_INTERVAL,STATUS_MAX_ERROR,RECHECK_INTERVAL}
        VM_{SOFT_SUSPEND,HARDWARE_VT,KILLING_TIMEOUT,GAHP_SERVER,GAHP_CONFIG,GAHP_REQ_TIMEOUT}
        VM_GAHP_SEND_ALL_CLASSAD VM_NETWORKING* LIBVIRT_* XEN_* MEMORY_USAGE_METRIC_VM
        USE_SCRIPT_TO_CREATE_CONFIG
    """,
    "there is no java universe. Run `java` as a job's executable": """
        JAVA JAVA_{CLASSPATH_ARGUMENT,CLASSPATH_SEPARATOR,CLASSPATH_DEFAULT}
        JAVA_{EXTRA_ARGUMENTS,MAXHEAP_ARGUMENT}
    """,
    "there is no annex. `kuntur pilots add` gets workers from Slurm or HTCondor": """
        HPC_ANNEX_ENABLED=false ANNEX_* STARTD_FACTORY_*
    """,
    "a standby server takes over by way of PostgreSQL (DATABASE_URL), with no such knob": """
        MASTER_HA_LIST HA_*{LOCK_URL,LOCK_HOLD_TIME,POLL_PERIOD} MASTER_*_CONTROLLER HAD_*
        REPLICATION_* {,NEGOTIATOR_}STATE_FILE MAX_TRANSFER_LIFETIME
    """,
    "mail goes through the program in MAIL or SENDMAIL": "SMTP_SERVER",
    # DAGs
    "a DAG's runner always does as HTCondor's does by default": """
        DAGMAN_{MUNGE_NODE_NAMES,REMOVE_NODE_JOBS,ABORT_DUPLICATES,WRITE_PARTIAL_RESCUE}=true
        DAGMAN_{PUT_FAILED_JOBS_ON_HOLD,REMOVE_JOBS_AFTER_LIMIT_CHANGE,REPORT_GRAPH_METRICS}=false
        DAGMAN_NODE_JOB_FAILURE_TOLERANCE=0 DAGMAN_USE_STRICT=1 DAGMAN_DEFAULT_NODE_LOG
        DAGMAN_ALLOW_ANY_NODE_NAME_CHARACTERS=false DAGMAN_METRICS_FILE_VERSION
    """,
    "use SET_JOB_ATTR, VARS or the nodes' submit files": """
        DAGMAN_INHERIT_ATTRS{,_PREFIX} DAGMAN_RECORD_MACHINE_ATTRS
    """,
    "a DAG's runner submits and removes jobs itself, with no other program": """
        DAGMAN_CONDOR_{SUBMIT,RM}_EXE
    """,
}
