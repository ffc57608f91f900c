"""Installs the servers and tools that the tests, the demo and the benchmark use.

Usage: python3 tools/install.py NAME... [-- COMMAND...]

With a command, it then runs that with the named programs first on PATH.

Each name gets a folder of its own in $MILLRACE_CACHE. Its `.installed` file is written last and lists what was asked
for, so an interrupted or outdated installation is done again and a finished one costs nothing.
"""

from __future__ import annotations

import asyncio
import fcntl
import importlib.util
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.sax.saxutils import escape

# One folder per list, because rattler removes from a folder whatever the list does not name.
CONDA_PACKAGES: dict[str, list[str]] = {
    "mysql-8.4": ["mysql-server=8.4", "mysql-client=8.4"],
    "mysql-8.0": ["mysql-server=8.0", "mysql-client=8.0"],
    "mysql-5.7": ["mysql=5.7"],
    "mysql-9": ["mysql-server=9.6", "mysql-client=9.6"],
    "redis": ["redis-server=8.8"],
    "seaweedfs": ["seaweedfs=4.18"],
    "golangci-lint": ["golangci-lint=2.12.2"],
    "helm": ["kubernetes-helm=4.2.0"],
    "compose": ["docker-compose=5.5.1"],
    "goreleaser": ["goreleaser=2.11.2"],
    "java": ["openjdk=17", "maven=3.9"],
    "java-25": ["openjdk=25"],
}

PYTHON_PACKAGES: dict[str, list[str]] = {
    "rattler": ["py-rattler==0.28.0"],
    "pyiceberg": ["pyiceberg[sql-sqlite,pyarrow]==0.12.0"],
    "chdb": ["chdb==4.4.0", "chdb-core==26.11.1"],
    "pyspark": ["pyspark==4.1.4"],
    "openlineage": ["openlineage-python==1.54.0"],
    "openapi-validator": ["openapi-spec-validator==0.9.0"],
    "kubernetes-validate": ["kubernetes-validate==1.37.0"],
    "ruff": ["ruff==0.17.5"],
}

# From Maven Central, into the folder's `lib`: jars with all that they need at run time, or one archive unpacked.
MAVEN_PACKAGES: dict[str, list[str]] = {
    "kafka": ["org.apache.kafka:kafka_2.13:4.4.0", "org.slf4j:slf4j-simple:1.7.36"],
    "hbase": ["org.apache.hbase:hbase-server:2.6.4-hadoop3"],
    "elasticsearch": ["org.elasticsearch.distribution.integ-test-zip:elasticsearch:8.19.7:zip"],
    "opensearch": ["org.opensearch.distribution.integ-test-zip:opensearch:2.19.1:zip"],
    "schema-registry": ["io.apicurio:apicurio-registry-app:2.6.13.Final:tar.gz:all"],
    "spark-jars": [
        "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0",
        "org.apache.iceberg:iceberg-aws-bundle:1.12.0",
        "io.openlineage:openlineage-spark_2.13:1.53.0",
        "com.jolbox:bonecp:0.8.0.RELEASE",  # Hive's metastore does not load without it.
        "com.mysql:mysql-connector-j:9.4.0",
    ],
    "trino": ["io.trino:trino-server:476:tar.gz"],
    "flink": [
        "org.apache.flink:flink-clients:1.20.3",
        "org.apache.flink:flink-connector-base:1.20.3",
        "org.apache.flink:flink-connector-files:1.20.3",
        "org.apache.flink:flink-json:1.20.3",
        "org.apache.flink:flink-sql-gateway:1.20.3",
        "org.apache.flink:flink-statebackend-rocksdb:1.20.3",
        "org.apache.flink:flink-table-planner-loader:1.20.3",
        "org.apache.flink:flink-table-runtime:1.20.3",
        "org.apache.flink:flink-sql-connector-mysql-cdc:3.5.0",
        "org.apache.flink:flink-connector-kafka:3.4.0-1.20",
        "org.apache.iceberg:iceberg-flink-runtime-1.20:1.10.0",
        "org.apache.hadoop:hadoop-client-runtime:3.4.1",
        "com.mysql:mysql-connector-j:8.4.0",
        "org.xerial:sqlite-jdbc:3.46.1.3",
        "redis.clients:jedis:7.2.0",
        "org.slf4j:slf4j-simple:1.7.36",
    ],
    "debezium": [
        "io.debezium:debezium-embedded:3.7.1.Final",
        "io.debezium:debezium-connector-mysql:3.7.1.Final",
        "org.slf4j:slf4j-simple:1.7.36",
    ],
}

# From the system's own APT sources, at their version, unpacked in the folder's `root` with whatever the system lacks.
DEBIAN_PACKAGES: dict[str, list[str]] = {
    "mariadb": ["mariadb-server-core"],
    "promtool": ["prometheus"],
    "systemd": ["systemd"],
    "chromium": ["chromium", "chromium-common", "fonts-dejavu-core", "fonts-liberation"],
}

# What each of those puts in the folder's `bin`, and where it is in `root`.
DEBIAN_PROGRAMS: dict[str, dict[str, str]] = {
    "mariadb": {"mariadbd": "usr/sbin/mariadbd"},
    "promtool": {"promtool": "usr/bin/promtool", "prometheus": "usr/bin/prometheus"},
    "systemd": {"systemd-analyze": "usr/bin/systemd-analyze"},
    "chromium": {"chromium": "usr/lib/chromium/chromium"},
}

PACKAGES = CONDA_PACKAGES | PYTHON_PACKAGES | MAVEN_PACKAGES | DEBIAN_PACKAGES

OLDEST_JAVA = 17
MAVEN_PLUGIN = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1"

# The script calls itself with this flag under the interpreter that has rattler.
INSIDE_RATTLER = "--inside-rattler"


def cache_folder() -> Path:
    """Returns the same folder as CacheDir in internal/servers."""
    if chosen := os.environ.get("MILLRACE_CACHE"):
        return Path(chosen).absolute()
    if sys.platform == "darwin":
        return Path.home() / "Library" / "Caches" / "millrace"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "millrace"


def ensure(name: str) -> Path:
    """Installs name unless it is there, and returns its folder."""
    folder = cache_folder() / name
    packages = PACKAGES[name]
    marker = folder / ".installed"
    wanted = "\n".join(packages) + "\n"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if marker.exists() and marker.read_text() == wanted and not lost_its_java(folder):
            return folder
        print(f"Installing {' '.join(packages)} in {folder}", file=sys.stderr)
        marker.unlink(missing_ok=True)
        if folder.exists():
            shutil.rmtree(folder)
        if name in CONDA_PACKAGES:
            python = ensure("rattler") / "bin" / "python"
            subprocess.run([python, __file__, INSIDE_RATTLER, folder, *packages], check=True)
        elif name in MAVEN_PACKAGES:
            install_from_maven_central(folder, packages)
        elif name in DEBIAN_PACKAGES:
            install_from_debian(folder, packages, DEBIAN_PROGRAMS[name])
        else:
            install_from_pypi(folder, packages)
        marker.write_text(wanted)
    return folder


def install_from_pypi(folder: Path, packages: list[str]) -> None:
    if not all(importlib.util.find_spec(module) for module in ("venv", "ensurepip")):
        sys.exit(
            f"{sys.executable} cannot create virtual environments. "
            "On Debian and Ubuntu, run: sudo apt-get install python3-venv"
        )
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([folder / "bin" / "python", *pip, *packages], check=True)


def install_from_maven_central(folder: Path, packages: list[str]) -> None:
    """Also links the folder's `bin/java` to a Java that runs the jars."""
    home, maven = java_on_path(), shutil.which("mvn")
    if not (home and maven):
        programs = ensure("java") / "bin"
        home, maven = (programs / "java").resolve().parent.parent, str(programs / "mvn")
    (folder / "bin").mkdir(parents=True)
    (folder / "bin" / "java").symlink_to(home / "bin" / "java")
    if ":tar.gz" in packages[0]:
        # It is unpacked below, because Maven makes an empty file of each hard link.
        goal = [f"{MAVEN_PLUGIN}:copy", f"-Dartifact={packages[0]}"]
    elif ":zip" in packages[0]:
        goal = [f"{MAVEN_PLUGIN}:unpack", f"-Dartifact={packages[0]}"]
    else:
        (folder / "pom.xml").write_text(pom_of(packages))
        goal = [f"{MAVEN_PLUGIN}:copy-dependencies", "-DincludeScope=runtime"]
    folders = [f"-DoutputDirectory={folder / 'lib'}", f"-Dmaven.repo.local={cache_folder() / 'downloads' / 'maven'}"]
    environment = {**os.environ, "JAVA_HOME": str(home)}
    subprocess.run([maven, "--batch-mode", "--quiet", *folders, *goal], cwd=folder, env=environment, check=True)
    for archive in (folder / "lib").glob("*.tar.gz"):
        subprocess.run(["tar", "-xzf", archive, "-C", archive.parent], check=True)
        archive.unlink()


def pom_of(packages: list[str]) -> str:
    dependency = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
    dependencies = "".join(dependency.format(*package.split(":")) for package in packages)
    return (
        "<project><modelVersion>4.0.0</modelVersion><groupId>millrace</groupId><artifactId>jars</artifactId>"
        f"<version>1</version><dependencies>{dependencies}</dependencies></project>"
    )


def java_on_path() -> Path | None:
    """Returns the home of the Java on PATH, if there is one and it is new enough."""
    if not shutil.which("java"):
        return None
    settings = subprocess.run(["java", "-XshowSettings:properties", "-version"], capture_output=True, check=False)
    found = dict(re.findall(r"java\.(home|specification\.version) = (.*)", settings.stderr.decode()))
    return Path(found["home"]) if float(found.get("specification.version", 0)) >= OLDEST_JAVA else None


def lost_its_java(folder: Path) -> bool:
    link = folder / "bin" / "java"
    return link.is_symlink() and not link.exists()


def install_from_debian(folder: Path, packages: list[str], programs: dict[str, str]) -> None:
    """Where APT does not have a program, as on macOS, links to one on PATH."""
    root = folder / "root"
    (folder / "bin").mkdir(parents=True)
    if shutil.which("apt-get"):
        unpack_with_apt(root, packages)
    fonts = folder / "fonts.conf"
    fonts.write_text(
        f"<fontconfig><dir>{escape(str(root))}/usr/share/fonts</dir><cachedir>{escape(str(folder))}/font-cache</cachedir>"
        '<include ignore_missing="yes">/etc/fonts/fonts.conf</include></fontconfig>'
    )
    libraries = [*root.glob("usr/lib/*-linux-*"), *root.glob("lib/*-linux-*"), *root.glob("usr/lib/*/pulseaudio")]
    libraries += root.glob("usr/lib/*-linux-*/systemd")
    settings = {"FONTCONFIG_FILE": str(fonts), "LD_LIBRARY_PATH": os.pathsep.join(map(str, libraries))}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items() if value)
    for name, place in programs.items():
        starter = folder / "bin" / name
        if (root / place).exists():
            starter.write_text(f'#!/bin/sh\n{exports}exec {shlex.quote(str(root / place))} "$@"\n')
            starter.chmod(0o755)
        elif found := shutil.which(name):
            starter.symlink_to(found)
        else:
            sys.exit(f"Only Debian's {name} is installed for you. Put one on PATH, and try again.")


def unpack_with_apt(root: Path, packages: list[str]) -> None:
    """Keeps lists of its own, so it needs no root and changes nothing of the system's."""
    with tempfile.TemporaryDirectory(dir=root.parent) as temporary:
        work = Path(temporary)
        for needed in ("lists/partial", "cache/archives/partial"):
            (work / needed).mkdir(parents=True)
        (work / "apt.conf").write_text(
            f'Dir::State::lists "{work}/lists"; Dir::Cache "{work}/cache"; Debug::NoLocking "true";\n'
            'APT::Sandbox::User "root"; Acquire::Languages "none";\n'
            "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
            "#clear APT::Update::Post-Invoke-Success;\n"
        )
        apt = ["apt-get", "-c", work / "apt.conf", "-qq"]
        # One source that is away fails the update, and may not be needed.
        subprocess.run([*apt, "update"], check=False, stdout=sys.stderr)
        fetch = ["install", "--download-only", "--reinstall", "--no-install-recommends"]
        subprocess.run([*apt, *fetch, *packages], check=True, stdout=sys.stderr)
        for archive in (work / "cache" / "archives").glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", archive, root], check=True)


async def install_from_conda_forge(folder: str, packages: list[str]) -> None:
    from rattler import Gateway, VirtualPackage, install, solve

    downloads = cache_folder() / "downloads"
    records = await solve(
        ["conda-forge"],
        packages,
        gateway=Gateway(cache_dir=downloads / "index"),
        virtual_packages=VirtualPackage.detect(),
    )
    await install(records, folder, cache_dir=downloads / "packages", show_progress=False)


def ensure_or_exit(name: str) -> Path:
    try:
        return ensure(name)
    except subprocess.CalledProcessError:
        sys.exit(f"Could not install {name}; the cause is above. It is safe to try again.")
    except OSError as error:
        sys.exit(f"Could not install {name}: {error}. MILLRACE_CACHE chooses another folder.")


def main(arguments: list[str]) -> None:
    if arguments[:1] == [INSIDE_RATTLER]:
        asyncio.run(install_from_conda_forge(arguments[1], arguments[2:]))
        # A finished installation can still fail while the interpreter shuts rattler's threads down.
        os._exit(0)
    split = arguments.index("--") if "--" in arguments else len(arguments)
    names, command = arguments[:split], arguments[split + 1 :]
    known = sorted(PACKAGES)
    if not names or not set(names) <= set(known):
        sys.exit(f"usage: install.py NAME... [-- COMMAND...]\nnames: {', '.join(known)}")
    program_folders = [str(ensure_or_exit(name) / "bin") for name in names]
    if command:
        os.environ["PATH"] = os.pathsep.join([*program_folders, *os.get_exec_path()])
        # Python ignores SIGPIPE, and the command would inherit that.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        os.execvp(command[0], command)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
