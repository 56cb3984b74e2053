"""Who may move files when the server has too few places for all."""

import random

from kuntur.server.transfers.queue import TURN_SECONDS, TransferQueue


def finishing_times(limit, transfers):
    """Each is a user, the second it arrives, and the seconds it needs (None: it hangs)."""
    queue, times, running = TransferQueue(), {}, {}
    queue.limit = limit
    left = {name: seconds for name, (_, _, seconds) in transfers.items()}
    for now in range(5000):
        moving = 0
        for name, (user, arrival, _) in transfers.items():
            if arrival == now:
                running[name] = queue.join(user, lambda: None)
                queue.ask(running[name], now)
        for name, place in running.items():
            if left[name] is not None and queue.ask(place, now):
                left[name] -= 1
                moving += 1
        assert moving <= limit
        for name in [name for name in running if left[name] == 0]:
            queue.leave(running.pop(name), now)
            times[name] = now
        queue.tick(now)
    return times


def test_a_user_with_many_transfers_does_not_go_before_one_with_few():
    many = dict.fromkeys(range(50), ("busy", 0, 5))

    assert finishing_times(2, many | {"one": ("other", 1, 5)})["one"] <= 11


def test_a_short_transfer_waits_one_turn_for_long_ones_which_still_end_in_order():
    long = dict.fromkeys(range(3), ("ana", 0, 1000))

    times = finishing_times(1, long | {"short": ("ana", 100, 3)})

    assert times["short"] <= 100 + TURN_SECONDS + 4
    assert times[0] < 1100 and times[1] < 2100


def test_hung_transfers_lose_their_places():
    hung = dict.fromkeys(range(4), ("ana", 0, None))

    assert finishing_times(2, hung | {"live": ("ana", 1, 30)})["live"] <= 2 * TURN_SECONDS + 32


def test_every_transfer_ends_whatever_hangs_beside_it():
    for seed in range(20):
        dice = random.Random(seed)
        transfers = {
            number: (dice.choice("abc"), dice.randrange(99), dice.choice([None, 1, 15, 80]))
            for number in range(12)
        }

        times = finishing_times(dice.randint(1, 3), transfers)

        assert set(times) == {name for name, (_, _, seconds) in transfers.items() if seconds}, seed
