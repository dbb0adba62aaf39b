"""Kafka clients that we did not write. Run as a program, it installs what they need."""

import shutil
import subprocess
import sys

from sendtrail_local.prerequisites import MAVEN, Prerequisite, ensure, find_java


def java_can_compile():
    modules = subprocess.run([find_java(), "--list-modules"], capture_output=True, text=True)
    return "jdk.compiler" in modules.stdout


KCAT = Prerequisite("kcat", lambda: shutil.which("kcat"), apt="kcat", brew="kcat")
JDK = Prerequisite(
    "a JDK",
    java_can_compile,
    apt="default-jdk-headless (>= 2:1.17) | openjdk-17-jdk-headless",
    brew="openjdk",
)

if __name__ == "__main__":
    ensure([KCAT, JDK, MAVEN], assume_yes="--yes" in sys.argv)
