"""Backing up and restoring a deployment's database, as docs/operations.md has it."""

import subprocess

from psycopg.conninfo import make_conninfo

from sendtrail.local.prerequisites import find_postgres


def _run(program, *arguments):
    subprocess.run([find_postgres(None) / program, *arguments], check=True)


def back_up(deployment, file):
    url = make_conninfo(deployment.server_url, dbname=deployment.name)
    _run("pg_dump", "--format=custom", "--compress=0", f"--file={file}", url)


def load(deployment, file):
    """Restore beside the database, where no service sees it half filled."""
    deployment.on_server(f"CREATE DATABASE {deployment.name}_restored")
    url = make_conninfo(deployment.server_url, dbname=f"{deployment.name}_restored")
    _run("pg_restore", "--exit-on-error", f"--dbname={url}", file)


def switch_over(deployment):
    deployment.on_server(f"DROP DATABASE {deployment.name} WITH (FORCE)")
    deployment.on_server(f"ALTER DATABASE {deployment.name}_restored RENAME TO {deployment.name}")


def restore(deployment, file):
    load(deployment, file)
    switch_over(deployment)
