"""The pipeline's rate and the console's pages, as what is stored grows tenfold."""

from benchmarks import console, report
from benchmarks.filling import fill
from benchmarks.intake import Pipeline
from benchmarks.load import CONNECTIONS
from benchmarks.rig import fresh_rig
from benchmarks.workload import Workload


def run(options):
    rates, pages = [], []
    with fresh_rig() as rig:
        for before, events in zip([0, *options.stored], options.stored, strict=False):
            report.heading(f"With {events:,} events and claims stored")
            fill(rig, before // 2, events // 2)
            pages.append(console.time_pages(rig, events // 2))
            pipeline = Pipeline(rig, Workload())
            for _ in range(options.rounds):
                pipeline.play_round(options.events)
            pipeline.report()
            rates.append(pipeline.rates[CONNECTIONS])
    report.ratio("the rate with the most stored, beside that with the least", rates[-1], rates[0])
    console.report_pages(pages)
