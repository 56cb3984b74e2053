"""The page in a real browser, on real pools."""

import shutil
from pathlib import Path

import pytest
from selenium.webdriver import Keys
from support.browser import chromium
from support.pools import program, until
from support.raw_requests import issue

MARKUP = "<img src=x onerror=window.hit=1><b>bold</b>"
WAITER = "echo '<script>window.hit=1</script>' $1; until [ -e go ]; do sleep 0.1; done"
HELD = "executable = /bin/true\nhold = true\n"


@pytest.fixture(scope="module")
def _chromium():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browser(_chromium):
    _chromium.resize(1200, 900)
    yield _chromium
    assert not _chromium.script("return window.hit") and _chromium.errors() == []
    _chromium.open("about:blank")


@pytest.fixture
def page(browser, pool):
    browser.open(pool.run("kuntur", "web", "--no-browser").stdout.strip())
    browser.see("Overview", "h1")
    return browser


def test_a_held_job_is_found_understood_and_released(page, pool):
    assert "token" not in page.driver.current_url
    Path("input").touch()
    program("job.sh", WAITER.replace("go", str(Path("go").absolute())) + "; echo last words")
    cluster = pool.submit(
        f"executable = job.sh\nbatch_name = {MARKUP}\noutput = out\nrequest_memory = 64\n"
        "should_transfer_files = YES\ntransfer_input_files = input\nhold = true\nqueue"
    )
    Path("input").unlink()
    pool.api.act("release", cluster)

    page.see("input", ".attention")
    page.click(job := f"{cluster}.0")
    page.see(f"Job {job} held", "h1")
    page.see(pool.api.why(job)[0].cause.replace("`", ""), ".cause")
    page.see(MARKUP, ".facts")
    Path("input").touch()
    page.click(f"Release job {job}")

    page.see("<script>window.hit=1</script>", ".output")
    pool.api.act("suspend", job)
    page.see("suspended", ".lanes")
    pool.api.act("continue", job)
    Path("go").touch()
    page.see(f"Job {job} succeeded", "h1")
    assert all(each in page.text(".lanes") for each in ("held", "Attempt 2", "running"))
    page.see("of 128 MiB granted")
    page.see("All of it is in")
    page.see("last words", ".output")
    assert "Remove" not in page.text("main")


def test_jobs_are_filtered_paged_and_removed_by_keyboard(page, pool):
    cluster = pool.submit(f"{HELD}batch_name = {MARKUP}\narguments = n$(Process)x\nqueue 120")
    page.click("Jobs")
    page.see(f"{MARKUP} cluster {cluster}")
    page.see("120 held", ".progress")

    page.click("Next page")
    page.see("n99x")
    assert "n49x" not in page.text() and "n100x" not in page.text()
    page.find("constraint").send_keys("ProcId >", Keys.ENTER)
    page.see("The constraint does not parse", ".problem")
    page.driver.switch_to.active_element.send_keys(" 117", Keys.ENTER)
    page.see("n118x")
    page.find("text").send_keys("N119", Keys.ENTER)
    until(lambda: "n118x" not in page.text())

    page.find(f"Remove job {cluster}.119").send_keys(Keys.ENTER)
    page.see("cannot be undone", "dialog[open]")
    page.driver.switch_to.active_element.send_keys(Keys.TAB)
    page.driver.switch_to.active_element.send_keys(Keys.ENTER)

    page.see("No queued job matches.")
    assert pool.api.wait(cluster, timeout=0).held == 119


def test_dags_parallel_jobs_and_machines_fit_a_narrow_screen(page, pool):
    program("job.sh", WAITER)
    Path("node.sub").write_text("executable = job.sh\nqueue\n")
    Path("bad.sub").write_text("executable = /bin/false\nqueue\n")
    Path("a.dag").write_text("JOB slow node.sub\nJOB bad bad.sub\nJOB late node.sub\n"
                             "PARENT slow CHILD late\n")  # fmt: skip
    pool.run("kuntur", "submit", "a.dag")
    dag = min(ad["ClusterId"] for ad in pool.api.query())
    gang = pool.submit("universe = parallel\nexecutable = job.sh\narguments = node$(Node)\n"
                       "output = out.$(Node)\nmachine_count = 2\nqueue")  # fmt: skip
    page.resize(360, 700)
    views = {
        f"#/jobs/{dag}.0": "1 failed 1 running 1 waiting",
        f"#/jobs/{gang}.0?node=1": "Attempt 1, node 1",
        "#/machines": "Cores: 3 of 16",
        "#/jobs": "a.dag",
        "#/": "3 in use",
        "#/jobs/99999.0": "There is no job 99999.0",
    }

    for view, words in views.items():
        page.go(view)
        page.see(words)
        assert page.script("return document.documentElement.scrollWidth") <= 360, view


def test_machines_in_trouble_need_attention(browser, new_shared_pool):
    shared = new_shared_pool("MACHINE_SET_ASIDE_TIME=3600")
    broken, silent = shared.add_worker(name="broken"), shared.add_worker(name="silent")
    on = 'executable = /bin/sleep\narguments = 600\nrequirements = Machine == "{}"\nqueue {}'
    running = shared.submit(on.format("silent", 1))
    until(lambda: shared.api.wait(running, timeout=0).running)
    shutil.rmtree(broken.home.path / "execute")
    (broken.home.path / "execute").touch()
    shared.submit(on.format("broken", 3))
    silent.kill()

    browser.open(shared.run("kuntur", "web", "--no-browser").stdout.strip())

    browser.see("broken is set aside, as it failed job after job", ".attention")
    browser.see("silent has been silent for", ".attention")
    browser.click("Machines")
    browser.see("silent out of contact broken set aside", "h2")
    browser.see("It gets no jobs while its machine is set aside", ".machine")


def test_a_shared_pools_page_has_its_users_permissions(browser, new_shared_pool):
    shared = new_shared_pool()
    secret = f"{HELD}environment = KEY=hunter2\nqueue"
    others = shared.submit(secret)
    browser.open(f"https://{shared.address}/")
    browser.find("token").send_keys("kuntur_guess", Keys.ENTER)
    browser.see("The token is damaged")

    browser.find("token").clear()
    browser.find("token").send_keys(issue(shared, "ana"), Keys.ENTER)

    browser.see("No machine is connected")
    browser.click("Jobs")
    browser.see("You have no jobs in the queue")
    browser.go(f"#/jobs/{others}.0")
    browser.see("Its owner and administrators see more")
    assert "Release" not in browser.text("button")
    browser.open(shared.run("kuntur", "web", "--no-browser").stdout.strip())
    browser.click(f"Release job {others}.0")
    browser.see("Released 1 job.")
    shared.server.stop()
    browser.see("The server does not answer", "#trouble")
