"""Each command and queue form gives the same text, in every attribute, as the real tool."""

import pytest
from support.real_submit import Submitter, attribute_lines

from kuntur.errors import SubmitError
from kuntur.formats.submit.catalog import TOPICS
from kuntur.formats.submit.declare import Kind

SEEN = '+Seen = "$(Process) $(Step) $(Row) $(ItemIndex) <$(Item)|$(a)|$(b)>"\n'


@pytest.fixture
def submitter(tmp_path):
    submitter = Submitter(tmp_path)
    submitter.environ |= {"COLOUR": "red", "SHAPE": "it's round", "MY_A": "1", "MY_KEY": "2"}
    submitter.write("job.sh", "#!/bin/sh\n" + "#" * 3000)
    submitter.write("other.sh", "#!/bin/sh\n" + "#" * 3000)
    submitter.write("a.dat", "x" * 2_000_000)
    submitter.write("b.dat", "x" * 10)
    submitter.write("c.dat/inner/one", "x" * 5000)
    submitter.write("image.sif", "x" * 5000)
    submitter.write("rows.txt", "one, 1 -x, y\ntwo\t2\n#three\nfour \\\n 4\nfive,,5\n")
    submitter.write("table.csv", "a,b\nsome words,1\nx,2,3\n")
    submitter.write("common.inc", "request_cpus = 3\n")
    return submitter


def description(lines):
    text = "executable = job.sh\n" + lines.replace(" ;; ", "\n")
    return text if "\nqueue" in text.lower() else text + "\nqueue\n"


ACCEPTED = [
    # The program
    "",
    "executable = /bin/true",
    "executable = ./c.dat//../job.sh ;; initialdir = c.dat/",
    "executable = nowhere ;; transfer_executable = False",
    "executable = job.$$(OpSys)",
    "executable = ;; shell = echo \"a\" 'b' > c",
    "arguments = one   two 'three four' \\\"five\\\" a\\b",
    "arguments = \"one 'two  words' \"\"quoted\"\" 'it''s' '' a\\b é\"",
    'args = "x"',
    "arguments = c:\\dir\\",
    "environment = \"B='a  b' A=\"\"q\"\" C= D=x=y A2='it''s' $$(Extra)\"",
    "environment = A=1 B=2; C=3;",
    "environment = |A=1;2|B=3",
    "env = B=2;A=1",
    'getenv = true ;; environment = "COLOUR=blue"',
    "getenv = col*, MY_* !my_key",
    "getenv = !MY_* !_CONDOR* !CONDOR*",
    "getenv = false",
    "universe = local",
    "universe = Scheduler",
    "universe = 12",
    "universe = parallel ;; machine_count = 4 ;; output = out.$(Node) ;; request_cpus = 2",
    "universe = parallel ;; machine_count = 2 ;; want_io_proxy = false",
    "WantParallelScheduling = true ;; node_count = 3",
    "machine_count = 4",
    "initial_dir = c.dat ;; log = logs//x.log ;; output = dir/out ;; error = /tmp/err",
    # Streams and transfer
    "input = a.dat ;; stream_input = true ;; stream_output = true ;; output = o ;; stderr = e",
    "input = a.dat ;; output = o ;; error = e ;; transfer_input = false ;; transfer_output = false",
    "output = /dev/null ;; stream_output = true ;; stream_error = true",
    "transfer_input_files = a.dat , c.dat/, my file,absent ;; should_transfer_files = yes",
    'transfer_input_files = "a.dat, b.dat" ;; transfer_output_files = x, y z',
    'transfer_output_files = ""',
    "transfer_input_files = osdf:///a, https://h/b, tok+HTTPS://h/c",
    'transfer_output_remaps = "a = b/c; d = davs://h/d" ;; output_destination = root://h/x',
    "transfer_input_files = own://a, http://b ;; transfer_plugins = own,own2=plugin.py",
    "should_transfer_files = NO",
    "should_transfer_files = true ;; when_to_transfer_output = on_success",
    "when_to_transfer_output = ON_EXIT_OR_EVICT",
    *(f"should_transfer_files = {word}" for word in ("always", "Never", "auto")),
    *(
        f"when_to_transfer_output = {word}"
        for word in ("always", "yes", "true", "OnExit", "never", "no", "false", "onsuccess")
    ),
    "should_transfer_files = NO ;; when_to_transfer_output = none",
    "should_transfer_files = NO ;; when_to_transfer_output = null",
    "checkpoint_exit_code = 85 ;; transfer_checkpoint_files = a, b",
    "disk_usage = 2M ;; image_size = 1.5G",
    "output_directory = results",
    "public_input_files = a.dat, b.dat",
    # Resources
    "request_cpus = 4 ;; request_memory = 1.5G ;; request_disk = 100 mb",
    "request_memory = 100K ;; request_disk = 1000.5",
    "request_memory = 512.0 ;; request_disk = 1024.000KB",
    "request_memory = 2*1024 ;; request_cpus = MY.Cores ;; +Cores = 2",
    "request_memory = ifThenElse(MemoryUsage =!= undefined, MAX({MemoryUsage * 3/2, 1024}), 1024)",
    'request_memory = "2GB"',
    "request_memory = undefined ;; request_disk = undefined ;; request_cpus = undefined",
    "request_memory = 0 ;; request_disk = 0",
    "RequestMemory = 2G ;; RequestCpus = 2 ;; RequestDisk = 1G ;; arguments = $(request_memory)",
    "+RequestMemory = 300 ;; +RequestGPUs = 2",
    "request_memory = 1G, 2G",
    "request_memory = 1G ;; retry_request_memory = 2G, 4G, RequestMemory * 2",
    "request_memory = 1G ;; retry_request_memory = MemoryUsage * 2",
    "request_memory = 1G ;; retry_request_memory_max = 8G ;; retry_request_memory_increase = 1G",
    "request_memory = 1G ;; retry_request_memory_increase = RequestMemory * 2",
    "request_memory = 1G ;; retry_request_memory_max = 8G",
    "request_gpus = 0 ;; gpus_minimum_memory = 4000",
    "request_gpus = 2 ;; gpus_minimum_capability = 7.5 ;; gpus_maximum_capability = 9",
    "request_GPUs = 1 ;; gpus_minimum_memory = 8GB ;; gpus_minimum_runtime = 12.1",
    "request_gpus = 1 ;; require_gpus = a || b ;; gpus_minimum_runtime = 11",
    "request_gpus = 1 ;; require_gpus = (Capability > 8) ;; gpus_minimum_capability = 7.5",
    "gpus_minimum_memory = 4000 ;; require_gpus = true ;; request_gpu = 1 ;; request_cpu = 2",
    "cuda_version = 11.2",
    'request_foo = 2 ;; request_Bar = "x.*" ;; request_baz = Missing ;; request_none = 0',
    "request_foo = N ;; +N = 0 ;; +RequestOther = 1 ;; +RequireOther = true",
    "request_memroy = 100",
    # Requirements and rank
    'requirements = Arch == "ARM" || TARGET.OpSysAndVer == "x"',
    "requirements = Memory && Disk && Cpus && GPUs ;; request_cpus = 2 ;; request_gpus = 1",
    "requirements = HasFileTransfer",
    'requirements = FileSystemDomain == "x"',
    "requirements = true ;; requirements = $(requirements) && (a?b:c)",
    "requirements = ;; +Project =",
    "requirements = x ;; +Requirements = y",
    "rank = Memory * 2 + (KFlops/1e3)",
    "preferences = 3",
    # Policy
    "hold = true",
    "hold = 2 > 3",
    "max_retries = 3",
    "success_exit_code = 2 ;; retry_until = 3 + 4 ;; on_exit_hold = ExitCode == 1",
    "max_retries = 1 ;; retry_until = a && b ;; on_exit_remove = a ? b : c",
    "on_exit_remove = (ExitBySignal == False) && (ExitCode == 0)",
    "kill_sig = 2 ;; remove_kill_sig = sigusr1 ;; hold_kill_sig = SIGHUP",
    "job_lease_duration = 5",
    "job_lease_duration = 0",
    "deferral_time = QDate + 60 ;; deferral_window = 30 ;; deferral_prep_time = 5",
    "deferral_time = 5 ;; universe = local ;; cron_window = 7",
    "deferral_window = 30",
    # Names and accounting
    'prio = -3 ;; batch_name = "my batch" ;; description = a "b"',
    "JobBatchName = x ;; priority = 2 * 3",
    "accounting_group = physics.cms ;; accounting_group_user = ana",
    "accounting_group = physics",
    "accounting_group_user = ana",
    "nice_user = true",
    "nice_user = true ;; accounting_group = physics ;; max_job_retirement_time = 9",
    "concurrency_limits = Matlab:2, a.b",
    'concurrency_limits_expr = strcat("a", Machine)',
    "notification = Error ;; email_attributes = A  B,C",
    "use_scitokens = true ;; scitokens_file = token",
    # Containers
    "universe = docker ;; docker_image = debian:12 ;; docker_network_type = overlay",
    'universe = docker ;; docker_image = "debian" ;; executable =',
    "docker_image = debian",
    "universe = container ;; docker_image = debian",
    "container_image = docker://debian ;; executable =",
    "container_image = oras://host/image.sif",
    "container_image = ./image.sif ;; transfer_input_files = b.dat",
    "container_image = c.dat/",
    "container_image = osdf:///a/image.sif",
    "container_image = /cvmfs/images/debian",
    "container_image = /images/a.sif ;; transfer_container = false",
    "container_image = image.sif ;; universe = local",
    "docker_image = web ;; container_service_names = http ;; http_container_port = 80",
    "+WantDocker = true",
    # Attributes and macros
    '+A = abc ;; MY.b = "c:\\temp" ;; +C = {1, "x", 2.50} ;; +D = [a=1; b="x"] ;; +E = -5',
    '+A = 007.5 ;; +B = TRUE ;; +C = "a\\"b" ;; +D = 1e3 ;; +JobPrio = 4 ;; +E = (1)',
    '+A = "$(Cluster) $(ClusterId) $(JobId) $(SUBMIT_FILE) $(ARCH) $(OPSYS) $(IsLinux) <$(Node)>"',
    '+A = "$(Year)-$(Month) $(IsWindows) $$(Memory) $$([1+1])"',
    'MY.Id = "$(Cluster).$(Process)" ;; output = $F(MY.Id).out ;; queue 2',
    "step = 0.5 ;; row = r ;; arguments = $(step) $(row) $(ItemIndex) ;; queue 2",
    "include : common.inc ;; if defined request_cpus ;; priority = 1 ;; endif",
    # Queue forms
    SEEN + "queue 3",
    SEEN + "n = 2 ;; Queue $(n) * 2",
    SEEN + "queue 2 in (x, y z)",
    SEEN + "queue a in x,y",
    SEEN + "queue 1+1 a in [1:] (x y z)",
    SEEN + "queue a in [::2](x y z)",
    SEEN + "queue in [-2:] (x y z)",
    SEEN + "queue in [1] (x y z)",
    SEEN + "queue a in ( x ;; y, z ;; # no ;; ) ",
    SEEN + "queue a,b from rows.txt",
    SEEN + "queue a b from [1:3] rows.txt",
    SEEN + "queue from rows.txt",
    SEEN + "queue 2 a, b from ( ;; x  y z ;; # no ;; $(Process) , w ;; )",
    SEEN + "queue a,b from (x y z)",
    SEEN + "queue a from seq 3 |",
    SEEN + "queue from table table.csv",
    SEEN + "queue a,b from table(csv) table.csv",
    SEEN + "queue matching *.dat b.*",
    SEEN + "queue a matching files *.dat",
    SEEN + "queue matching dirs (*.dat)",
    SEEN + "queue matching files [1:] *.dat c.dat/*/o?e",
    SEEN,
    "queue arguments from ( ;; -a 1 ;; -b 2 ;; )",
    "queue input, request_memory from ( ;; a.dat 1G ;; b.dat 2G ;; )",
    "request_cpus = $(Item) ;; transfer_input_files = $(Item).dat ;; queue in 1 a b",
    "executable = $(Item).sh ;; queue in job other",
    "arguments = 1 ;; queue ;; arguments = 2 ;; +New = 1 ;; queue 2",
    "arguments = $(Cluster).$(Process) ;; queue 2 ;; executable = other.sh ;; queue 2",
    'environment = "A=1 B=1" ;; queue ;; environment = "B=2" ;; queue',
    "queue ;; universe = local ;; queue",
]

REFUSED = [
    "executable =",
    "executable = absent",
    "universe = nonsense",
    "universe = standard",
    "universe = parallel",
    "universe = docker",
    "universe = container",
    "container_image = a.sif ;; docker_image = b",
    "container_image = library://a",
    "docker_image = a ;; container_service_names = http",
    "initialdir = absent",
    'arguments = "it\'s"',
    'arguments = "a" b',
    'arguments = a "b"',
    'environment = "A"',
    "requirements = (Memory >",
    "requirements = Requirements && true",
    "request_memory = 2GiB",
    "request_memory = 100B",
    "request_disk = 2 GB * 2",
    "request_memory = 1G, 3G, 2G",
    "+A = two words",
    "hold = maybe",
    "priority = high",
    "max_retries = x",
    "kill_sig = SIGNOTHING",
    "notification = sometimes",
    "should_transfer_files = perhaps",
    "should_transfer_files = NO ;; transfer_input_files = a.dat",
    "should_transfer_files = NO ;; when_to_transfer_output = ON_EXIT",
    "should_transfer_files = NO ;; transfer_executable = true",
    "should_transfer_files = IF_NEEDED ;; when_to_transfer_output = ON_EXIT_OR_EVICT",
    "deferral_time = -1",
    "deferral_time = 5 ;; universe = scheduler",
    "accounting_group = a b",
    "concurrency_limits = 1a",
    "cuda_version = new",
    "image_size = 0",
    "stray words",
    "queue -1",
    "queue 2 name",
    "queue in [::-1] (a b)",
    "queue in ( ;; a",
    "queue from absent.txt",
]


@pytest.mark.parametrize("lines", ACCEPTED)
def test_gives_htcondors_ads(submitter, lines):
    text = "executable = job.sh\n" + lines if lines == SEEN else description(lines)
    submitter.assert_agrees(text)


@pytest.mark.parametrize("lines", REFUSED)
def test_refuses_what_htcondor_refuses(submitter, lines):
    with pytest.raises(SubmitError) as refusal:
        submitter.read(description(lines))
    assert refusal.value.where.startswith("job.sub:")
    assert refusal.value.remedy
    assert submitter.real_dry_run(description(lines)) is None


@pytest.mark.parametrize("spelling", ["name", "attribute"])
def test_every_plain_command_gives_htcondors_attribute(submitter, spelling):
    samples = {Kind.EXPRESSION: "Size+1", Kind.BOOLEAN: "True", Kind.INTEGER: "6"}
    samples |= {Kind.LABEL: '"a b"', Kind.LIST: "a  b", Kind.PATH: "a/b", Kind.TEXT: "12"}
    # They need a login in the home folder, exclude output_destination, and postdate the tool.
    untestable = {"docker_send_credentials", "output_directory", "submit_event_notes_attrs"}
    lines = [
        f"{getattr(command, spelling)} = {samples[command.kind]}"
        for topic in TOPICS
        for command in topic.commands
        if command.kind and command.name not in untestable
    ]
    submitter.assert_agrees(description("\n".join(lines)))


@pytest.mark.parametrize("lines", ["", "requirements = a ;; rank = b ;; +Site = 1 ;; priority = 2"])
def test_knobs_change_the_ad_as_in_htcondor(submitter, lines):
    submitter.configure(
        JOB_DEFAULT_REQUESTMEMORY="2G",
        JOB_DEFAULT_REQUESTCPUS="2",
        JOB_DEFAULT_REQUESTDISK="DiskUsage",
        JOB_DEFAULT_LEASE_DURATION="60",
        APPEND_REQUIREMENTS='OpSys == "X"',
        DEFAULT_RANK="Mips",
        APPEND_RANK="Memory",
        SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES="YES",
        SUBMIT_ATTRS="Site, +JobPrio Unset",
        Site='"andes"',
        JobPrio="9",
    )
    submitter.assert_agrees(description(lines))


def test_short_dry_run_shows_later_jobs_as_differences(submitter):
    text = description("arguments = $(Process) ;; queue 3 ;; executable = other.sh ;; queue")
    submitter.assert_agrees(text, full=False)


def test_comparison_notices_a_different_expression(submitter):
    theirs = submitter.real_dry_run(description("rank = (a + b)"))
    ours = submitter.dry_run(description("rank = a + b"))
    assert attribute_lines(ours) - attribute_lines(theirs) == {(0, "Rank = a + b")}


@pytest.mark.parametrize(
    "lines",
    [
        "use template : Big(Blue Book)",
        "use TEMPLATE : big(a, 4) ;; queue 2",
        "Site = mine ;; Later = before ;; use template : Big(a) ;; Later = after",
        "use template : Big(a), Twice",
    ],
)
def test_templates_come_from_the_configuration(submitter, lines):
    submitter.configure(
        SITE="Quito",
        SUBMIT_TEMPLATE_NAMES="Big, Twice",
        SUBMIT_TEMPLATE_Big=(
            "if ! $(1?)\nerror : name a project\nendif\nrequest_cpus = $(2:8)\n"
            '+Project = "$(1) $(SITE) $(Later:none) $(Process) $(DOLLAR)"\n'
        ),
        SUBMIT_TEMPLATE_Twice="priority = 2",
    )
    submitter.assert_agrees(description(lines))
