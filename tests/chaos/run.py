"""One run: traffic, faults, and the verdict."""

import random
import time
from contextlib import closing
from dataclasses import dataclass

from tests.chaos import checker
from tests.chaos.faults import Faults
from tests.chaos.traffic import Ledger, Traffic
from tests.support.waiting import wait_for

LONGEST_STALL = 30


@dataclass
class Verdict:
    ledger: Ledger
    router_stalls: list
    violations: dict


def run(rig, choose_faults, *, seed, events, rate):
    """`choose_faults` is given the dice and each fault's weight, and returns names."""
    dice, started, died = random.Random(seed), time.monotonic(), []
    with closing(Traffic(rig, seed, rate)) as traffic:
        ledger, faults = traffic.ledger, Faults(rig, traffic, dice)
        deck = faults.deck()
        wait_for(lambda: len(ledger.events) > 200)
        rig.await_flow()
        weights = {name: weight for name, (_, weight) in deck.items()}
        for number, name in enumerate(choose_faults(dice, weights), 1):
            seconds = time.monotonic() - started
            print(f"{seconds:6.0f} s {len(ledger.events):9,} events  {number}. {name}", flush=True)
            deck[name][0]()
            traffic.check()
            for replica in rig.dead():
                died.append(f"{replica}, by the end of fault {number}")
                rig.stop(replica)
                rig.start(replica)
        traffic.rate *= 4
        wait_for(lambda: traffic.check() or len(ledger.events) >= events, 60 + events / rate)
        traffic.finish()
    checker.await_rest(rig)
    stalls = [f"{seconds:.0f} s" for seconds in faults.router_stalls if seconds > LONGEST_STALL]
    troubles = {"died by itself": died, f"no flow for {LONGEST_STALL} s": stalls}
    found = checker.violations(rig, ledger) | {k: v for k, v in troubles.items() if v}
    return Verdict(ledger, faults.router_stalls, found)


def shuffled(count):
    """Deal from a deck that has every fault, in its proportion."""

    def choose(dice, weights):
        deck = [name for name, weight in weights.items() for _ in range(weight)]
        decks = (dice.sample(deck, len(deck)) for _ in range(count // len(deck) + 1))
        return [name for dealt in decks for name in dealt][:count]

    return choose
