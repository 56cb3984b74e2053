"""What the page and monitoring ask of a server, and who may ask it."""

import http.client
import json
import os
import urllib.parse
from pathlib import Path

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families
from support.pools import program, until
from support.raw_requests import ask, issue
from support.shared_pools import shared_pool

import kuntur
from kuntur.classad import parse
from kuntur.client import views
from kuntur.client.transport import Transport

HELD = "executable = /bin/true\nhold = true\n"


class Site:
    def __init__(self, pool):
        self.url = views.page_address(Transport(pool.home))
        origin, self.token = self.url.split("/#token=")
        self.address = origin.removeprefix("http://")

    def ask(self, method, path, body=None, headers=None):
        headers = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        connection = http.client.HTTPConnection(self.address)
        connection.request(method, path, body and json.dumps(body), headers)
        with connection.getresponse() as answer:
            return answer.status, answer.read().decode(), answer.headers

    def get(self, route, **query):
        status, text, _ = self.ask("GET", f"/api/v1/{route}?{urllib.parse.urlencode(query)}")
        assert status == 200, text
        return json.loads(text)


@pytest.fixture
def site(pool):
    return Site(pool)


@pytest.fixture(scope="module")
def shared(open_folder):
    with shared_pool(open_folder, "PRIVATE_JOB_ATTRS=Args,Arguments") as pool:
        yield pool
        assert pool.complaints() == []


def test_a_personal_pool_listens_on_loopback_only_once_asked(own_pool):
    own_pool.up()

    def listening():
        sockets = psutil.Process(own_pool.home.pid("server")).net_connections()
        return [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN]

    assert listening() == []
    first = Site(own_pool)
    assert listening() == ["127.0.0.1"] and first.get("jobs")["jobs"] == []

    own_pool.kill("server")
    second = Site(own_pool)

    second.token = first.token
    assert second.ask("GET", "/api/v1/jobs")[0] == 401 and own_pool.complaints() == []


def test_strangers_and_other_sites_get_nothing(site, pool):
    job = pool.submit(f"{HELD}queue")
    forged = {"Origin": "http://other.test", "Cookie": f"token={site.token}"}

    for method, path in (("GET", "/api/v1/jobs"), ("GET", "/metrics"), ("POST", "/api/v1/jobs/act"),
                         ("OPTIONS", "/api/v1/jobs/act")):  # fmt: skip
        act = {"action": "remove", "jobs": [str(job)]}
        status, _, headers = site.ask(method, f"{path}?token={site.token}", act, forged)
        assert status == 401 and "Access-Control-Allow-Origin" not in headers

    assert pool.ad(job)["JobStatus"] == 5
    status, _, headers = site.ask("GET", "/", headers={})
    assert status == 200 and "frame-ancestors 'none'" in headers["Content-Security-Policy"]
    assert site.ask("GET", "/health", headers={})[:2] == (200, '{"status":"ok"}')
    assert site.ask("GET", "/page/..%2fserving.py", headers={})[0] in (401, 404)


def test_a_pages_token_cannot_run_a_program(site, shared):
    of_root = views.page_address(Transport(shared.home)).partition("#token=")[2]

    for route in ("clusters", "jobs/edit", "jobs/shell", "tokens", "page", "pilots", "users"):
        assert site.ask("POST", f"/api/v1/{route}", {"jobs": ["1"]})[0] == 403, route
        assert ask(shared, of_root, "POST", route, {})[0] == 403, route
    assert ask(shared, issue(shared, "ana"), "POST", "page")[0] == 403


def test_the_browser_gets_the_address_in_a_private_file(pool):
    program("browser", f'echo "$1" > {Path.cwd()}/draft; mv {Path.cwd()}/draft {Path.cwd()}/opened')
    more = {"BROWSER": str(Path("browser").absolute()), "XDG_CACHE_HOME": str(Path.cwd())}

    url = pool.run("kuntur", "web", env=pool.environ | more).stdout.strip()

    until(Path("opened").exists)
    file = Path(Path("opened").read_text().strip().removeprefix("file://"))
    assert url in file.read_text() and os.stat(file).st_mode & 0o077 == 0


def test_pages_cover_the_queue_once_and_a_search_goes_on_where_it_stopped(site, pool):
    small = [pool.submit(f"{HELD}batch_name = twins\nqueue 3") for _ in range(2)]
    large = pool.submit(f"{HELD}queue 20100")
    until(lambda: site.get("batches", batch=large)["batches"][0]["counts"] == {"held": 20100})
    pool.api.act("remove", f"{small[0]}.1")

    first = site.get("jobs", batch=small[1], limit=3)
    second = site.get("jobs", batch=small[1], limit=3, after=first["next"])
    found = site.get("jobs", constraint="ProcId == 20099")

    ids = [row["id"] for row in first["jobs"] + second["jobs"]]
    assert ids == [f"{c}.{n}" for c in small for n in range(3) if (c, n) != (small[0], 1)]
    assert second["next"] is None and (found["jobs"], found["examined"]) == ([], 20000)
    rest = site.get("jobs", constraint="ProcId == 20099", after=found["next"])
    assert [row["id"] for row in rest["jobs"]] == [f"{large}.20099"]
    assert site.get("jobs", after=f"{large}.20097")["examined"] == 2
    assert site.get("jobs", state="running")["examined"] == 0
    (twins,) = site.get("batches", text="TWIN")["batches"]
    assert (twins["clusters"], twins["counts"]) == (small, {"held": 5, "removed": 1})


def test_a_batch_of_many_clusters_keeps_those_that_have_left(site, pool):
    first = pool.submit(f"{HELD}batch_name = many\nqueue")
    failed = pool.submit("executable = /bin/false\nbatch_name = many\nqueue")
    pool.api.wait([failed, pool.submit("executable = /bin/false\nqueue")])
    rest = [pool.submit("executable = /bin/true\nbatch_name = many\nqueue") for _ in range(12)]
    pool.api.wait(rest)

    found = site.get("jobs", batch=first, ended="true", state="failed")["jobs"]

    assert [row["id"] for row in found] == [f"{failed}.0"]
    assert site.get(f"jobs/{failed}.0")["batch"] == first


def test_a_runaway_expression_spoils_no_listing(site, pool):
    cluster = pool.submit(f"{HELD}queue")
    doubling = {f"A{n}": parse(f"strcat(A{n + 1}, A{n + 1})") for n in range(40)} | {"A40": "x"}
    names = ("JobBatchName", "DAGNodeName", "RequestMemory", "Args")
    pool.api.edit(cluster, doubling | dict.fromkeys(names, parse("A0")))

    assert site.get("jobs", text="true")["jobs"] == [site.get(f"jobs/{cluster}.0")["job"]]
    assert site.get("batches")["batches"][0]["counts"] == {"held": 1}


@pytest.mark.parametrize("query", ["limit=0", "after=x", "state=sad", "colour=red", "constraint=("])
def test_a_faulty_query_is_refused(site, query):
    status, text, _ = site.ask("GET", f"/api/v1/jobs?{query}")

    assert status == 400 and json.loads(text)["cause"]


def test_no_search_reveals_what_is_private(shared, folder):
    cluster = shared.submit(f"{HELD}arguments = hunter2\nenvironment = KEY=hunter2\nqueue")
    token = issue(shared, "ana")
    guess = urllib.parse.quote('regexp("hunter2", Environment ?: Env)')

    for route in ("jobs?text=hunter2", f"jobs?constraint={guess}", "batches?text=hunter2"):
        status, text = ask(shared, token, "GET", route)
        assert status == 200 and "true" not in text
    for route in ("jobs", "batches", f"jobs/{cluster}.0"):
        text = ask(shared, token, "GET", route)[1]
        assert '"held"' in text and "hunter2" not in text


def test_health_fails_while_the_database_is_away(own_postgresql, own_pool, only_sqlite):
    own_pool.up(f"DATABASE_URL={own_postgresql.url('pool')}")
    site = Site(own_pool)

    own_postgresql.stop()

    until(lambda: site.ask("GET", "/health", headers={})[0] == 503)
    assert "kuntur_database_up 0" in site.ask("GET", "/metrics")[1]
    own_postgresql.start()
    until(lambda: site.ask("GET", "/health", headers={})[0] == 200)


def test_prometheus_can_read_the_metrics(shared, folder):
    token = issue(shared, "metrics.owner")
    kuntur.connect(folder, token=token).submit(text=f"{HELD}queue 2")
    user = kuntur.connect(folder, token=token).query(mine=True).__next__()["User"]

    text = ask(shared, issue(shared, "prometheus", "READ"), "GET", "/metrics")[1]

    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    values = {(each.name, *each.labels.values()): each.value for each in samples}
    assert values["kuntur_user_jobs", user, "held"] == 2 <= values["kuntur_jobs", "held"]
    assert (values["kuntur_cores", "free"], values["kuntur_database_up",]) == (0, 1)
