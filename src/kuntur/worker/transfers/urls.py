"""Move a job's files from and to URLs, as the job's account: by plugin, or as built in."""

import contextlib
import os
import posixpath
import stat
import time
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote, unquote

from msgspec.structs import replace

from kuntur.classad import ClassAd
from kuntur.errors import ConfigError
from kuntur.files import stream
from kuntur.files.access import Access
from kuntur.files.cache import Absent, Filling, entry_name
from kuntur.files.receiving import write_all
from kuntur.formats import transfer_plan
from kuntur.formats.config import Config, knobs
from kuntur.formats.environment import job_environment
from kuntur.formats.transfer_lists import shown, url_method, url_scheme
from kuntur.model.transfers import Source, TransferFailure
from kuntur.protocol.errands import BROKEN_PLUGIN, FAILED, NO_PLUGIN, Begin, Get, Look, Put
from kuntur.worker.transfers.cancellation import Cancellation
from kuntur.worker.transfers.errand import Errand
from kuntur.worker.transfers.filling import Failed, Filler
from kuntur.worker.transfers.plugin_runs import PluginRun, UrlFailed, write_file
from kuntur.worker.transfers.plugins import BUILT_IN, Plugin, machine_plugins

_PROXIES = ("http_proxy", "https_proxy", "ftp_proxy", "all_proxy", "no_proxy")
_TRUST = ("ssl_cert_file", "ssl_cert_dir", "curl_ca_bundle", "x509_cert_dir", "requests_ca_bundle")
_LOOK_SECONDS = 0.1
_TICK_SECONDS = 0.01


class UrlJob:
    """What a job's ad says of its URLs. Made on the event loop, where ads are evaluated."""

    def __init__(self, ad: ClassAd) -> None:
        self.inputs = transfer_plan.input_urls(ad)
        self.targets = transfer_plan.OutputTargets(ad)
        self.plugins = transfer_plan.job_plugins(ad)
        self.max_input_bytes = transfer_plan.size_limit(ad, "MaxTransferInputMB")
        self.user = str(ad.get("User"))
        self.text = ad.to_old()
        self.data = {n.lower(): ad[n] for n in ad if n.lower().endswith("plugindata")}
        self.environment = _for_the_network(job_environment(ad).items())


class Urls:
    """Its methods raise `Failed`."""

    def __init__(
        self, job: UrlJob, sandbox: str, access: Access, config: Config, cancellation: Cancellation
    ) -> None:
        self._job, self._sandbox, self._access = job, sandbox, access
        self._config, self._cancellation = config, cancellation
        self._ad_path = f"{sandbox}/{transfer_plan.JOB_AD}"
        asked = {name.lower() for name in job.environment}
        machine = _for_the_network(os.environ.items())
        self._network = {
            n: v for n, v in machine.items() if n.lower() not in asked
        } | job.environment
        environment = self._network | {
            "PATH": os.environ.get("PATH", os.defpath),
            "LANG": "C.UTF-8",
            "_CONDOR_JOB_AD": self._ad_path,
            "_CONDOR_MACHINE_AD": f"{sandbox}/{transfer_plan.MACHINE_AD}",
            **dict.fromkeys(("HOME", "TMPDIR", "_CONDOR_SCRATCH_DIR"), sandbox),
        }
        terms = Begin(
            sandbox,
            environment,
            config[knobs.MAX_FILE_TRANSFER_PLUGIN_LIFETIME],
            config[knobs.TRANSFER_STALL_TIMEOUT],
            config[knobs.URL_TRANSFER_RETRIES],
        )
        self._errand = Errand(access, terms, cancellation)
        self._url = ""  # the one that is being worked on

    def check_outputs(self) -> None:
        """Before the job runs, rather than when its results have nowhere to go."""
        with self._failing_as("upload"):
            for url in self._job.targets.urls():
                self._plugin_for(url)

    def download(self, filler: Filler, server_key: str) -> None:
        with self._failing_as("download"):
            inputs = [each for each in self._job.inputs if each.name not in filler.restored]
            for source in inputs:
                if not source.name:
                    raise UrlFailed(source.path, FAILED, "it does not end in a file's name")
            for plugin, sources in self._by_plugin(inputs).items():
                if plugin is not None:
                    self._download_by(plugin, sources, filler)
                    continue
                for source in sources:
                    self._url = source.path
                    if url_method(source.path) == "file":
                        self._copy_in(source, filler)
                    else:
                        self._get(source, filler, server_key)

    def upload(self, files: Iterable[stream.Offer]) -> None:
        with self._failing_as("upload"):
            parts = {
                file.path: url for file in files if (url := self._job.targets.url_of(file.name))
            }
            sources = [Source("".join(url), path) for path, url in parts.items()]
            for plugin, group in self._by_plugin(sources).items():
                if plugin is not None:
                    self._run(plugin, [(each.path, each.name) for each in group], upload=True)
                    continue
                for each in group:
                    written, added = parts[each.name]
                    self._url = target = written + quote(added, errors="surrogateescape")
                    if url_method(target) == "file":
                        self._copy_out(each.name, _local_path(target))
                    else:
                        _raise_failures(target, self._errand.ask(Put(target, each.name)))

    @contextlib.contextmanager
    def _failing_as(self, operation: str) -> Iterator[None]:
        try:
            yield
        except (UrlFailed, OSError, ValueError, stream.BrokenStream) as error:
            self._cancellation.check()
            if isinstance(error, UrlFailed):
                fault = error
            elif isinstance(error, stream.BrokenStream | ConnectionError):
                message = "the process that was transferring it ended, or stopped answering"
                fault = UrlFailed(self._url, FAILED, message, may_work_elsewhere=True)
            else:
                fault = UrlFailed(self._url, FAILED, getattr(error, "strerror", "") or str(error))
            problem = TransferFailure(operation, shown(fault.url), fault.subcode, str(fault), False)
            raise Failed(replace(problem, may_work_elsewhere=fault.may_work_elsewhere)) from None
        finally:
            self._errand.close()

    def _by_plugin(self, sources: Sequence[Source]) -> dict[Plugin | None, list[Source]]:
        """All schemes are checked before anything moves. None stands for what is built in."""
        groups: dict[Plugin | None, list[Source]] = {}
        chosen: dict[str | None, Plugin | None] = {}
        for source in sources:
            if (scheme := url_scheme(source.path)) not in chosen:
                chosen[scheme] = self._plugin_for(source.path)
            groups.setdefault(chosen[scheme], []).append(source)
        return groups

    def _plugin_for(self, url: str) -> Plugin | None:
        method, scheme = url_method(url), (url_scheme(url) or "").lower()
        if not self._config[knobs.ENABLE_URL_TRANSFERS]:
            message = f"the machine transfers no {method}:// URLs: ENABLE_URL_TRANSFERS is false"
            raise UrlFailed(url, NO_PLUGIN, message)
        if path := self._job.plugins.get(method):
            if self._config[knobs.STARTER_DISABLE_USER_SUPPLIED_TRANSFER_PLUGINS]:
                raise UrlFailed(url, BROKEN_PLUGIN, "the machine runs no plugins that jobs bring")
            return Plugin(f"{self._sandbox}/{posixpath.basename(path)}", is_the_jobs=True)
        try:
            plugin = machine_plugins(self._config).get(method)
        except ConfigError as error:
            raise UrlFailed(url, BROKEN_PLUGIN, error.cause, may_work_elsewhere=True) from None
        if plugin is None and scheme not in BUILT_IN:
            raise UrlFailed(url, NO_PLUGIN, f"the machine has no plugin for {scheme}:// URLs")
        return plugin

    def _run(self, plugin: Plugin, files: list[tuple[str, str]], *, upload: bool) -> None:
        self._url = files[0][0]
        run = PluginRun(plugin, self._sandbox, self._access, self._errand, upload=upload)
        run.transfer(files, self._job.data)

    def _download_by(self, plugin: Plugin, sources: list[Source], filler: Filler) -> None:
        self._url = sources[0].path
        write_file(self._access, self._ad_path, os.fsencode(self._job.text))
        self._run(plugin, [(s.path, f"{self._sandbox}/{s.name}") for s in sources], upload=False)
        self._discard(self._ad_path)  # the starter writes the one that the job sees
        time.sleep(_TICK_SECONDS)  # or a quick job could change a file and leave its time the same
        for source in sources:
            try:
                size = filler.sandbox.adopt(source.name)
            except FileNotFoundError:
                continue  # some plugins unpack what they fetch
            filler.note(source.name, _label(source.path), size)
            self._check_size(source, filler, 0)

    def _copy_in(self, source: Source, filler: Filler) -> None:
        local = replace(source, path=_local_path(source.path))
        items = stream.read_sources([local], None, self._access)
        with contextlib.closing(items):
            filler.take(self._checked(items, source, filler), _label(source.path), lambda _: None)

    def _copy_out(self, path: str, target: str) -> None:
        staged = f"{posixpath.dirname(target)}/.kuntur-{os.urandom(8).hex()}"
        with contextlib.ExitStack() as stack:
            source = self._access.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
            stack.callback(os.close, source)
            if not stat.S_ISREG(mode := os.fstat(source).st_mode):
                raise UrlFailed(self._url, FAILED, f"{path} is not a file")
            copy = self._access.create(staged, mode & 0o777)
            stack.callback(os.close, copy)
            stack.callback(self._discard, staged)
            for data in stream.read_data(source):
                self._cancellation.check()
                write_all(copy, data)
            os.fsync(copy)
            self._access.replace(staged, target)

    def _discard(self, path: str) -> None:
        with contextlib.suppress(OSError):
            self._access.unlink(path)

    def _get(self, source: Source, filler: Filler, server_key: str) -> None:
        """The web server is asked for every job, so the cache stands in for no permission."""
        offer = None
        found: Filling | Absent | None = Absent.NO_ROOM
        for item in self._errand.ask(Look(source.path)) if filler.cache else ():
            if isinstance(item, stream.Offer):
                offer = replace(item, name=source.name, mode=_mode(source))
        if offer is not None and filler.cache is not None:
            self._check_size(source, filler, offer.size)
            way = ascii(sorted(self._network.items()))  # a proxy has a say in what arrives
            entry = entry_name(server_key, self._job.user, way, source.path, offer.key)
            while (found := filler.from_cache(offer, entry)) is Absent.COMING:
                filler.cache.wait(_LOOK_SECONDS)
            if found is None:
                return
        filling = found if isinstance(found, Filling) else None

        def claim(file: stream.File) -> Filling | None:
            if filling and offer and file.key == offer.key:
                filling.restart()
            elif filling:
                filling.spoil()
                filling.close()
            return filling

        try:
            items = self._checked(self._errand.ask(Get(source.path)), source, filler)
            filler.take(_named(items, source), _label(source.path), claim)
        finally:
            if filling:
                filling.close()

    def _checked(
        self, items: Iterable[stream.Item], source: Source, filler: Filler
    ) -> Iterator[stream.Item]:
        size = 0
        for item in items:
            _raise_failures(source.path, [item])
            size = size + len(item) if isinstance(item, bytes) else 0
            self._check_size(source, filler, size)
            yield item

    def _check_size(self, source: Source, filler: Filler, more: int) -> None:
        limit = self._job.max_input_bytes
        if limit is not None and filler.size + more > limit:
            problem = stream.too_large(shown(source.path), limit, sending=False)
            raise Failed(replace(problem, operation="download"))


def _named(items: Iterable[stream.Item], source: Source) -> Iterator[stream.Item]:
    """An errand's word counts for the data, and for nothing else."""
    for item in items:
        if isinstance(item, stream.File):
            yield replace(item, name=source.name, mode=_mode(source))
        elif isinstance(item, bytes):
            yield item


def _mode(source: Source) -> int:
    return 0o755 if source.executable else 0o644


def _raise_failures(url: str, items: Iterable[stream.Item]) -> None:
    for item in items:
        if isinstance(item, TransferFailure):
            raise UrlFailed(url, FAILED, item.message[:1000])


def _local_path(url: str) -> str:
    host, slash, path = url.partition("://")[2].partition("/")
    if host.lower() not in ("", "localhost") or not slash:
        raise UrlFailed(url, FAILED, "a file URL begins with three slashes: file:///PATH")
    return unquote(slash + path, errors="surrogateescape")


def _label(url: str) -> str:
    return url_method(url)[:32].capitalize() if url_method(url)[:1].isalpha() else "Url"


def _for_the_network(variables: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name: value for name, value in variables if name.lower() in (*_PROXIES, *_TRUST)}
