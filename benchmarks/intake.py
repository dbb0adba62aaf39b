"""The two ways to take webhooks in, each with a ledger of what it was given."""

from contextlib import nullcontext

from benchmarks import report
from benchmarks.load import CONNECTIONS, post_all, post_steadily
from benchmarks.peers.starting import USUAL, count_usual_rows, start_usual_receiver
from benchmarks.rig import account
from benchmarks.workload import count_distinct, signed_requests

_WARM_UP_SHARE = 15


class Intake:
    def __init__(self, rig, workload):
        self.rig = rig
        self.workload = workload
        self._events = 0
        self.rates, self._costs = {}, {}  # the rounds, by the number of connections

    def play_round(self, events, connections=CONNECTIONS):
        events = self.workload.bounded(events)
        batches = [self._requests(count) for count in (events // _WARM_UP_SHARE, events)]
        with self._having_the_machine():
            for requests in batches:  # Only the last counts.
                rate, cost = self.rig.time(
                    lambda requests=requests: self._play(requests, connections), len(requests)
                )
        self.rates.setdefault(connections, []).append(rate)
        self._costs.setdefault(connections, []).append(cost)
        return rate

    def play_steadily(self, seconds, per_second, connections):
        """Return when each event was due and when it was answered, by its id."""
        webhooks = self._webhooks(round(seconds * per_second))
        requests = signed_requests(self.rig.secret, webhooks)
        with self._having_the_machine():
            times = post_steadily(self.port, requests, per_second, connections)
            self._finish()
        return dict(zip((webhook.event_id for webhook in webhooks), times, strict=True))

    def account(self):
        account(self._events, self._count())

    def report(self):
        self.account()
        for connections, rates in self.rates.items():
            report.figure(f"{self.name}, {connections} connections", rates)
            report.costs(self._costs[connections])

    def _webhooks(self, count):
        webhooks = self.workload.webhooks(count)
        self._events += count_distinct(webhooks)
        return webhooks

    def _requests(self, count):
        return signed_requests(self.rig.secret, self._webhooks(count))

    def _play(self, requests, connections):
        post_all(self.port, requests, connections)
        self._finish()


class Pipeline(Intake):
    name = "Sendtrail"

    def __init__(self, rig, workload):
        super().__init__(rig, workload)
        self.port = rig.ports.gateway
        self._stored_before = rig.count_stored()
        self._routed_before = rig.count_routed()

    def _having_the_machine(self):
        return nullcontext()

    def _finish(self):
        self.rig.catch_up()

    def _count(self):
        before = self._stored_before | self._routed_before
        now = self.rig.count_stored() | self.rig.count_routed()
        return {name: count - before[name] for name, count in now.items()}


class UsualReceiver(Intake):
    name = USUAL

    def __init__(self, rig, workload):
        super().__init__(rig, workload)
        self.port = start_usual_receiver(rig)

    def _having_the_machine(self):
        return self.rig.consumers_frozen()

    def _finish(self):
        """It stores before it answers, so nothing is left to wait for."""

    def _count(self):
        return {"stored": count_usual_rows(self.rig)}
