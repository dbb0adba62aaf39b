"""Other people's programs that the slow tests use. Run as a program, it installs them."""

import shutil
import subprocess
import sys

from sendtrail.local.prerequisites import MAVEN, Prerequisite, ensure, find_java


def java_can_compile():
    modules = subprocess.run([find_java(), "--list-modules"], capture_output=True, text=True)
    return "jdk.compiler" in modules.stdout


def find_alertmanager():
    return shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")


PROMETHEUS = Prerequisite(
    "Prometheus", lambda: shutil.which("promtool"), apt="prometheus", brew="prometheus"
)
ALERTMANAGER = Prerequisite(
    "Alertmanager", find_alertmanager, apt="prometheus-alertmanager", brew="alertmanager"
)
CURL = Prerequisite("curl", lambda: shutil.which("curl"), apt="curl", brew="curl")
WGET = Prerequisite("Wget", lambda: shutil.which("wget"), apt="wget", brew="wget")
NODE = Prerequisite("Node.js", lambda: shutil.which("node"), apt="nodejs (>= 26)", brew="node")
GO = Prerequisite("Go", lambda: shutil.which("go"), apt="golang-go (>= 2:1.27~)", brew="go")
NPM = Prerequisite("npm", lambda: shutil.which("npm"), apt="npm", brew="node")


def find_chromium():
    return shutil.which("chromium") or shutil.which("google-chrome")


CHROMIUM = Prerequisite("Chromium", find_chromium, apt="chromium", brew="chromium")


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")


PGBOUNCER = Prerequisite("PgBouncer", find_pgbouncer, apt="pgbouncer", brew="pgbouncer")
OPENSSL = Prerequisite("OpenSSL", lambda: shutil.which("openssl"), apt="openssl", brew="openssl")
KCAT = Prerequisite("kcat", lambda: shutil.which("kcat"), apt="kcat", brew="kcat")
JDK = Prerequisite(
    "a JDK",
    java_can_compile,
    apt="default-jdk-headless (>= 2:1.25) | openjdk-25-jdk-headless",
    brew="openjdk",
)

if __name__ == "__main__":
    ensure(
        [
            *(KCAT, JDK, MAVEN, PROMETHEUS, ALERTMANAGER, CURL, WGET),
            *(NODE, NPM, GO, CHROMIUM, PGBOUNCER, OPENSSL),
        ],
        assume_yes="--yes" in sys.argv,
    )
