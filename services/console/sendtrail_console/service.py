import structlog

from sendtrail.infra.running import DatabaseLoop, run_loops
from sendtrail.infra.service import StopSignal, listen
from sendtrail.infra.settings import Settings
from sendtrail.infra.web import WebLoop
from sendtrail_console.app import Console
from sendtrail_console.portal import Portal
from sendtrail_console.sampler import Sampler

log = structlog.get_logger()


def run(settings: Settings) -> None:
    stop = StopSignal()
    listener = listen(settings.console_host, settings.console_web_port, "SENDTRAIL_CONSOLE_PORT")
    pages = WebLoop(Console(settings).app, listener)
    listener = listen(settings.portal_host, settings.portal_web_port, "SENDTRAIL_PORTAL_PORT")
    portal = WebLoop(Portal(settings).app, listener)
    sampler = DatabaseLoop(settings, stop, lambda db, _: Sampler(db, settings))
    log.info("listening", port=settings.console_web_port, portal_port=settings.portal_web_port)
    run_loops("console", settings, stop, [pages, portal, sampler])
