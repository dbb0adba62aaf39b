from typing import Annotated

import typer

from sendtrail.local.servers import install

InstallYes = Annotated[
    bool, typer.Option("--yes", help="Install missing system packages without asking.")
]


def setup(yes: InstallYes = False) -> None:
    """Install what `up` needs, without starting it."""
    install(assume_yes=yes)
