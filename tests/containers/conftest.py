import pytest
from support.containers import ContainerPool, Registry, make_root, make_sif
from support.pools import KNOBS


@pytest.fixture(scope="session")
def root(tmp_path_factory):
    return make_root(tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="session")
def sif(root, tmp_path_factory):
    return make_sif(root, tmp_path_factory.mktemp("sif") / "busy box.sif")


@pytest.fixture(scope="session")
def registry():
    registry = Registry()
    yield registry
    registry.server.shutdown()


@pytest.fixture(scope="session")
def plain_image(registry, root):
    return registry.publish("plain", root)


@pytest.fixture(scope="package")
def _pools(tmp_path_factory):
    pools = {}

    def get(runtime):
        if runtime not in pools:
            pool = pools[runtime] = ContainerPool(tmp_path_factory.mktemp(runtime[:3]), runtime)
            # Without these capabilities, a file's mode binds root as it does anyone.
            drop = ("setpriv", "--bounding-set=-dac_override,-dac_read_search")
            pool.run(*drop * (runtime == "apptainer"), "kuntur", "up", *KNOBS)
        return pools[runtime]

    yield get
    for pool in pools.values():
        pool.down()
    assert [line for pool in pools.values() for line in pool.complaints()] == []


def _lend(pool):
    yield pool
    pool.hook.unlink(missing_ok=True)
    pool.api.act("remove", constraint="true")
    pool.api.wait(timeout=60)
    pool.wait_until_clean()


@pytest.fixture
def apptainer(_pools, folder):
    yield from _lend(_pools("apptainer"))


@pytest.fixture
def podman(_pools, folder):
    yield from _lend(_pools("podman"))


@pytest.fixture(params=["apptainer", "podman"])
def either(request):
    """A pool with each runtime in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def image(either, request):
    """The submit line for an image that suits `either`."""
    if either.runtime == "apptainer":
        return f"container_image = {request.getfixturevalue('sif')}"
    return f"universe = docker\ndocker_image = {request.getfixturevalue('plain_image')}"
