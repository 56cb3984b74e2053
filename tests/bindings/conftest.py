import pytest
from support.bindings import WHEELS, Client
from support.pools import KNOBS, PersonalPool
from support.shared_pools import shared_pool

LIMITS = ("MAX_JOBS_PER_SUBMISSION=3000", "MAX_SUBMISSION_MB=4")


@pytest.fixture(scope="session")
def _personal(tmp_path_factory):
    pool = PersonalPool(tmp_path_factory.mktemp("pool"))
    pool.up(*KNOBS, "SEC_DEFAULT_AUTHENTICATION_TIMEOUT=30")
    yield pool
    pool.down()
    assert pool.complaints() == []


@pytest.fixture(scope="session")
def _shared(open_folder, two_users):
    with shared_pool(open_folder, "UID_DOMAIN=pool.test", *LIMITS) as pool:
        pool.add_worker("UID_DOMAIN=pool.test", "TRUST_UID_DOMAIN=true")
        yield pool
        assert pool.complaints() == []


def _emptied_afterwards(pool):
    yield pool
    pool.api.act("remove", constraint="true", force=True)
    pool.api.wait(timeout=60)


@pytest.fixture
def personal(_personal, folder):
    yield from _emptied_afterwards(_personal)


@pytest.fixture
def shared(_shared, folder):
    yield from _emptied_afterwards(_shared)


@pytest.fixture(params=["owner", "another user"])
def client_with(request):
    """Call it with a wheel. The owner has a personal pool; the other user, a shared one."""
    if request.param == "owner":
        pool, user = request.getfixturevalue("personal"), None
    else:
        pool, user = request.getfixturevalue("shared"), request.getfixturevalue("two_users")[0]
    return lambda wheel: Client(pool, wheel, user)


@pytest.fixture(params=WHEELS)
def client(request, client_with):
    return client_with(request.param)
