"""Debian's Chromium, which can reach nothing but loopback."""

import contextlib
import os
import shutil

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver.common.by import By
from support.pools import until

ARGUMENTS = (
    *("--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage"),
    *("--no-proxy-server", "--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.driver.get(url)

    def go(self, view):
        self.script("location.hash = arguments[0]", view)

    def script(self, code, *arguments):
        return self.driver.execute_script(code, *arguments)

    def text(self, selector="body"):
        code = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return " ".join(" ".join(self.script(code, selector)).split())

    def see(self, words, selector="body"):
        try:
            until(lambda: words in self.text(selector), timeout=30)
        except AssertionError:
            pytest.fail(f"{words!r} is not in {selector}: {self.text()}\n{self.errors()}")

    def find(self, name):
        """A link or a button by its words, or a field by its name, once it is there."""
        path = f'//*[self::a or self::button][@aria-label="{name}" or normalize-space()="{name}"]'
        path += f' | //*[@name="{name}"]'
        return until(lambda: self.driver.find_elements(By.XPATH, path), name, timeout=30)[-1]

    def click(self, name):
        def clicked():
            with contextlib.suppress(StaleElementReferenceException):
                self.find(name).click()
                return True

        until(clicked)

    def resize(self, width, height):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def errors(self):
        """Of scripts, and of the content security policy."""
        return [line for line in self.driver.get_log("browser") if line["source"] != "network"]


@contextlib.contextmanager
def chromium():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location, options.accept_insecure_certs = shutil.which("chromium"), True
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for argument in ARGUMENTS:
        options.add_argument(argument)
    os.environ["no_proxy"] = "localhost,127.0.0.1," + os.environ.get("no_proxy", "")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        (browser := Browser(driver)).resize(1200, 900)
        yield browser
