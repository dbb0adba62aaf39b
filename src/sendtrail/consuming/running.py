"""Running stages as a service."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from sendtrail.consuming.loop import BatchLoop
from sendtrail.consuming.stage import Stage
from sendtrail.service import StopSignal, operations_port, relax_garbage_collector
from sendtrail.settings import Settings


def run_stages(settings: Settings, *stages: Stage) -> None:
    """Run each stage in a thread until the process is told to stop. The first names the service."""
    stop = StopSignal()
    loops = [BatchLoop(stage, settings) for stage in stages]

    def run(loop: BatchLoop) -> None:
        try:
            with closing(loop):
                while not stop.received:
                    loop.turn()
        finally:
            stop.received = True

    with operations_port(stages[0].name, settings, *loops), ThreadPoolExecutor(len(loops)) as pool:
        relax_garbage_collector()
        list(pool.map(run, loops))
