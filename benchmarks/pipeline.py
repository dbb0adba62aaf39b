"""The whole pipeline beside the usual receiver."""

from itertools import product
from statistics import median

from benchmarks import report
from benchmarks.intake import Pipeline, UsualReceiver
from benchmarks.rig import fresh_rig
from benchmarks.workload import Workload

WORKLOADS = [
    Workload(),
    Workload(body_bytes=2000),
    Workload(body_bytes=100_000),
    Workload(repeats=0.3),
    Workload(tenants=1),
    Workload(tenants=1000),
]
# A round of the receiver then takes about as long, and a smaller table is to its advantage.
USUAL_SHARE = 4


def run(options):
    for workload in options.workloads or WORKLOADS:
        report.heading(f"The whole pipeline: {workload}")
        with fresh_rig() as rig:
            sides = usual, pipeline = UsualReceiver(rig, workload), Pipeline(rig, workload)
            for _, connections in product(range(options.rounds), options.connections):
                usual.play_round(options.events // USUAL_SHARE, connections)
                pipeline.play_round(options.events, connections)
            for side in sides:
                side.report()
        for count in options.connections:
            report.ratio(f"at {count} connections", pipeline.rates[count], usual.rates[count])
        best = (max(side.rates.values(), key=median) for side in (pipeline, usual))
        report.ratio("with each side at its best", *best)
