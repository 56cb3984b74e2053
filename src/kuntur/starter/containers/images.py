"""See to it that a job's image is on this machine. Of the jobs that need one, one pulls it."""

import fcntl
import hashlib
import os
import time
from collections.abc import Callable, Mapping

from kuntur.starter.containers import faults, probe
from kuntur.starter.containers.runtime import Driver, Failure, Prepared, Refused


def obtain(driver: Driver, environment: Mapping[str, str], show: Callable[[str], None]) -> Prepared:
    container, image = driver.container, driver.container.image
    if image.location.startswith("/"):
        _check_readable(driver)
    found = driver.find()
    if found and (image.pull != "always" or image.location.startswith("/")):
        return found
    if image.pull == "never":
        raise Failure(faults.never_pulled(container))
    folder = f"{container.folder}/images"
    os.makedirs(folder, exist_ok=True)
    asked_at = time.time()
    with open(f"{folder}/{hashlib.sha256(image.location.encode()).hexdigest()}.lock", "a+") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            show(f"waiting for another job to pull the image {image.name}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        lock.seek(0)
        # The file holds the time of the last pull, and one that ended meanwhile is fresh enough.
        is_fresh = image.pull != "always" or float(lock.read() or 0) > asked_at
        if is_fresh and (found := driver.find()):
            return found
        show(f"pulling the image {image.name}")
        _pull(driver, environment)
        lock.truncate(0)
        lock.write(str(time.time()))
    if found := driver.find():
        return found
    raise Failure(faults.not_pulled(container, "the pull succeeded, but left no such image"))


def _check_readable(driver: Driver) -> None:
    """A runtime would not tell us the errno."""
    path = driver.container.image.location
    try:
        os.close(os.open(f"{path}/." if os.path.isdir(path) else path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        raise Failure(faults.unusable_image(driver.container, error)) from None


def _pull(driver: Driver, environment: Mapping[str, str]) -> None:
    container = driver.container
    try:
        driver.pull(environment)
    except Refused as refusal:
        if fault := probe.fault_of(container.runtime, container.folder):
            raise Failure(faults.broken_runtime(container, fault)) from None
        raise Failure(faults.not_pulled(container, str(refusal))) from None
