"""A private PostgreSQL on loopback that lets in only those who have its password."""

import os
import pwd
import shutil
import signal
import sys
from pathlib import Path

import psutil
import psycopg

from sendtrail.errors import SendtrailError
from sendtrail.local.credentials import Credentials
from sendtrail.local.files import private_folder, write_private
from sendtrail.local.ports import HOST, Ports
from sendtrail.local.prerequisites import find_postgres
from sendtrail.local.process import Program

_USER = "sendtrail"
_CONFIG = {
    "listen_addresses": HOST,
    "unix_socket_directories": "",
    "shared_buffers": f"{min(psutil.virtual_memory().total // 8, 3 * 2**30) // 2**20}MB",
    "max_wal_size": "4GB",
    "timezone": "UTC",
    "log_checkpoints": "off",
    "log_error_verbosity": "terse",  # an error's detail quotes the row, addresses and all
}


class LocalPostgres:
    name = "postgres"

    def __init__(self, folder: Path, ports: Ports, credentials: Credentials) -> None:
        self._folder = folder / self.name
        self._port = ports.postgres
        self._password = credentials.postgres_password
        self._user = _unprivileged_user() if os.geteuid() == 0 else None
        self._path = str(self._folder)  # as Postgres reaches it
        self._inherited: list[int] = []

    def url(self) -> str:
        return f"postgresql://{_USER}:{self._password}@{HOST}:{self._port}/postgres"

    def prepare(self) -> Program:
        private_folder(self._folder)
        if self._user:
            # That user may not pass through the folders above, /root or our own. An open
            # descriptor leads straight to this one, and the others stay closed.
            self._inherited = [os.open(self._folder, os.O_RDONLY)]
            self._path = f"/proc/self/fd/{self._inherited[0]}"
            if self._folder.stat().st_uid != self._user[0]:
                self._hand_over(self._folder, *self._folder.rglob("*"))
        if not (self._folder / "data").exists():
            self._create()
        options = [f"--{name}={value}" for name, value in _CONFIG.items()]
        return self._program("postgres", "-D", f"{self._path}/data", f"-p{self._port}", *options)

    def is_ready(self) -> bool:
        try:
            psycopg.connect(self.url(), connect_timeout=2).close()
        except psycopg.OperationalError:
            return False
        return True

    def _create(self) -> None:
        draft = self._folder / "data.new"
        shutil.rmtree(draft, ignore_errors=True)
        password = write_private(self._folder / "password", self._password)
        self._hand_over(password)
        self._program(
            "initdb",
            *("-D", f"{self._path}/{draft.name}", f"--pwfile={self._path}/{password.name}"),
            *(f"--username={_USER}", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"),
        ).run_to_end()
        password.unlink()
        draft.rename(self._folder / "data")

    def _hand_over(self, *paths: Path) -> None:
        if self._user:
            for path in paths:
                os.chown(path, *self._user, follow_symlinks=False)

    def _program(self, name: str, *arguments: str) -> Program:
        stamp = self._folder / "data" / "PG_VERSION"
        major = int(stamp.read_text()) if stamp.exists() else None
        programs = find_postgres(major)
        if not programs:
            raise SendtrailError(
                f"{self._folder} needs PostgreSQL {major}, which is not installed."
            )
        return Program(
            self.name,
            [str(programs / name), *arguments],
            {"PATH": os.defpath, "LC_ALL": "C"},
            stop_signal=signal.SIGINT,  # SIGTERM would wait for every client to leave
            folder=Path("/"),
            user=self._user,
            inherited_files=self._inherited,
        )


def _unprivileged_user() -> tuple[int, int]:
    """Return whom Postgres runs as, since it refuses to run as root."""
    if sys.platform != "linux":
        raise SendtrailError("Postgres does not run as root. Start this as an ordinary user.")
    try:
        account = pwd.getpwnam("postgres")
    except KeyError:
        account = pwd.getpwnam("nobody")
    return account.pw_uid, account.pw_gid
