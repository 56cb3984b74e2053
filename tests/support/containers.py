"""Real container runtimes for tests, images that are built offline, and a registry on loopback."""

import gzip
import hashlib
import io
import json
import os
import shutil
import subprocess
import tarfile
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support.pools import PersonalPool, program, until

MARKER = "made for the tests"
_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
_APPLETS = "sh cat echo env id kill ls printf sleep dd true"


def find_program(name):
    path = f"{os.environ.get('KUNTUR_TEST_APPTAINER_BIN', '')}:{os.environ['PATH']}"
    found = shutil.which(name, path=path)
    if found is None:
        pytest.skip(f"{name} is neither in PATH nor in KUNTUR_TEST_APPTAINER_BIN")
    if os.geteuid() != 0:
        pytest.skip("the tests of containers are set up for root")
    return Path(found)


def make_root(folder, applets=_APPLETS):
    """A root file system with a static busybox, under these names only."""
    busybox = find_program("busybox")
    for name in ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (folder / name).mkdir(parents=True)
    shutil.copy(busybox, folder / "bin/busybox")
    for applet in applets.split():
        (folder / "bin" / applet).symlink_to("/bin/busybox")
    (folder / "etc/marker").write_text(f"{MARKER}\n")
    return folder


def make_sif(root, path):
    apptainer = find_program("apptainer")
    environ = os.environ | {"PATH": f"{apptainer.parent}:{os.environ['PATH']}"}
    subprocess.run([apptainer, "-s", "build", path, root], check=True, env=environ)
    return path


class Registry:
    """Serves images over HTTP. A manifest is held back while `gate` is clear."""

    def __init__(self):
        self.files = {}
        self.requests = Counter()
        self.gate = threading.Event()
        self.gate.set()
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, kind, body = registry.answer(self.command, self.path)
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Docker-Content-Digest", _digest(body))
                self.end_headers()
                if self.command == "GET":
                    self.wfile.write(body)

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.handle_error = lambda *_: None  # clients try TLS first, and hang up
        self.address = f"127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, daemon=True).start()

    def answer(self, method, path):
        self.requests[method, path] += 1
        if "/manifests/" in path:
            self.gate.wait(120)
        if path == "/v2/":
            return 200, "application/json", b"{}"
        if path in self.files:
            return 200, *self.files[path]
        if "/ailing/" in path:
            return 507, "text/plain", b"out of order"
        error = {"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}
        return 404, "application/json", json.dumps(error).encode()

    def publish(self, name, root, **config):
        """Returns the image's full name."""
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            tar.add(root, ".")
        layer = gzip.compress(archive.getvalue(), 1)
        settings = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
            "os": "linux",
            "config": {"Env": ["PATH=/bin", f"IMAGE_NAME={name}"]} | config,
            "rootfs": {"type": "layers", "diff_ids": [_digest(archive.getvalue())]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": _MANIFEST,
            "config": self._blob(name, "container.image.v1+json", json.dumps(settings).encode()),
            "layers": [self._blob(name, "image.rootfs.diff.tar.gzip", layer)],
        }
        body = json.dumps(manifest).encode()
        for reference in ("latest", _digest(body)):
            self.files[f"/v2/{name}/manifests/{reference}"] = _MANIFEST, body
        return f"{self.address}/{name}"

    def _blob(self, name, kind, body):
        self.files[f"/v2/{name}/blobs/{_digest(body)}"] = "application/octet-stream", body
        kind = f"application/vnd.docker.{kind}"
        return {"mediaType": kind, "size": len(body), "digest": _digest(body)}


def _digest(body):
    return f"sha256:{hashlib.sha256(body).hexdigest()}"


class ContainerPool(PersonalPool):
    """Its one runtime is behind a wrapper, which first runs the script `hook` if there is one."""

    def __init__(self, folder, runtime):
        super().__init__(folder)
        self.runtime, self.hook = runtime, folder / "hook"
        self.real = find_program(runtime)
        run = f'PATH={self.real.parent}:$PATH exec {self.real} "$@"'
        self.wrapper = program(folder / runtime, f"[ -e {self.hook} ] && . {self.hook}\n{run}")
        (folder / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{folder}/root"\nrunroot = "{folder}/run"\n'
        )
        (folder / "containers.conf").write_text(
            f'[containers]\nnetns = "none"\n[engine]\ntmp_dir = "{folder}/tmp"\n'
            'events_logger = "none"\n'
        )
        self.environ |= {
            "_CONDOR_SINGULARITY": "",
            "_CONDOR_DOCKER": "",
            "_CONDOR_DOCKER" if runtime == "podman" else "_CONDOR_SINGULARITY": str(self.wrapper),
            "CONTAINERS_STORAGE_CONF": str(folder / "storage.conf"),
            "CONTAINERS_CONF": str(folder / "containers.conf"),
            "APPTAINER_CACHEDIR": str(folder / "cache"),
            "XDG_CACHE_HOME": str(folder / "cache"),
        }

    def leftovers(self):
        """Containers, and the folders and processes that serve them."""
        folder = self.home.path / "containers"
        found = list(folder.glob("*/kuntur-*"))
        for process in Path("/proc").glob("[0-9]*"):
            try:
                if os.fsencode(folder) in (process / "mountinfo").read_bytes():
                    found.append(process)
            except OSError:
                continue
        if self.runtime == "podman":
            found += self.run(self.real, "ps", "--all", "--quiet").stdout.split()
        return found

    def wait_until_clean(self):
        until(lambda: not self.leftovers(), "every container to go")

    def wait_until_running(self, job):
        until(lambda: self.ad(job)["JobStatus"] == 2, "the job to run")

    def explanation(self, job):
        return self.run("kuntur", "why", job).stdout
