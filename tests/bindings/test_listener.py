"""The listener is off until it is asked for, and from then on outlasts whatever is restarted."""

import socket

import psutil
import pytest
from support.bindings import WHEELS, Client
from support.pools import until

COUNT = "say(len(schedd.query()))"


def listeners(pool):
    server = psutil.Process(pool.home.pid("server"))
    return [each.laddr for each in server.net_connections() if each.status == psutil.CONN_LISTEN]


def gateway_of(pool):
    children = psutil.Process(pool.home.pid("server")).children()
    alive = (child for child in children if child.status() != psutil.STATUS_ZOMBIE)
    return next((child for child in alive if "kuntur.cedar" in child.cmdline()), None)


def test_it_is_off_until_asked_for_and_then_stays_on(own_pool):
    own_pool.up()
    assert (listeners(own_pool), gateway_of(own_pool)) == ([], None)

    client = Client(own_pool)
    client.run('schedd.submit(job(hold="true"))')
    assert listeners(own_pool) == [client.address] and client.address[0] == "127.0.0.1"

    own_pool.down()
    own_pool.up()
    assert client.run(COUNT) == [1]
    own_pool.kill("server")
    own_pool.up()
    assert client.run(COUNT) == [1]
    (gateway := gateway_of(own_pool)).kill()
    until(lambda: gateway_of(own_pool) not in (None, gateway), "a new gateway")
    assert client.run(COUNT) == [1]

    own_pool.run("kuntur", "bindings", "--off")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(client.address)
    own_pool.down()
    own_pool.up()
    assert listeners(own_pool) == []


def test_a_port_that_was_taken_meanwhile_is_reported_and_replaced(own_pool):
    address = Client(own_pool).address
    own_pool.down()

    with socket.create_server(address):
        own_pool.up()
        assert "`kuntur bindings` chooses another port" in until(own_pool.complaints)[0]
        client = Client(own_pool)

        assert client.address != address and client.run(COUNT) == [0]


@pytest.mark.parametrize("wheel", WHEELS)
def test_the_pools_settings_reach_the_client_with_their_dollars(own_pool, wheel):
    own_pool.up("SUBMIT_ATTRS=Site", 'Site="$$(Machine) $(DOLLAR)ENV(HOME) $(DOLLAR)(x) $5"')

    (site,) = Client(own_pool, wheel).run(
        'say(schedd.submit(job(hold="true")).clusterad()["Site"])'
    )

    assert site == "$$(Machine) $ENV(HOME) $(x) $5"
