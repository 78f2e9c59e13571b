"""The PGXN archive, the Debian package and a git clone each install, and scan in parallel."""

import json
import os
import re
import shutil

import pytest

from harness import ROOT
from harness.database import fresh_database
from harness.installation import Installation
from harness.plans import executed
from harness.postgres import scratch_postgres
from harness.process import capture, scratch_folder
from harness.samples import PAIR, pairs
from harness.servers import NO_DURABILITY
from harness.twins import run_plan
from test_splits import prefer_parallel

FAST = "-O0"  # halves the time of a build


@pytest.fixture(scope="module")
def installation():
    return Installation()


@pytest.fixture(scope="module")
def folder():
    with scratch_folder() as folder:
        yield folder


@pytest.fixture(scope="module")
def unpacked(installation, folder):
    """The archive's folder. The package is made there too, which saves a build."""
    installation.make_in(folder, "-f", str(ROOT / "Makefile"), "dist")
    [archive] = folder.glob("*.zip")
    capture(["unzip", "-q", archive], cwd=folder)
    assert not list(folder.rglob("*.o"))
    return folder / archive.stem


def make_install(installation, sources):
    return lambda prefix: installation.make_in(sources, "install", f"DESTDIR={prefix}", copt=FAST)


def scan_in_parallel(installation, remote, installer):
    """Start a PostgreSQL that has only what the installer gives. Returns the release's number."""
    with (scratch_postgres(installation, NO_DURABILITY, installer) as postgres,
          fresh_database(postgres, remote) as db):
        db.create_table("t", PAIR, pairs(5000))
        prefer_parallel(db)
        assert sorted(db.sql("TABLE t")) == pairs(5000)
        gather, scan = executed(run_plan(db, "TABLE t"))
        assert gather["Workers Launched"] > 0 and scan["Parallel Aware"] and scan["Ranges"] > 1
        return db.value("SELECT extversion || '.0' FROM pg_extension WHERE extname = 'tidb_fdw'")


def test_the_archive(installation, remote, unpacked):
    release = scan_in_parallel(installation, remote, make_install(installation, unpacked))
    assert unpacked.name == f"tidb_fdw-{release}"

    meta = json.loads((unpacked / "META.json").read_text())
    provided = meta["provides"]["tidb_fdw"]
    assert meta.keys() >= {"abstract", "license", "maintainer", "meta-spec", "name"}
    assert meta["version"] == provided["version"] == release
    for name in (provided["file"], provided["docfile"], "LICENSE"):
        assert (unpacked / name).is_file()
    newest = re.search(r"^## (.*)", (unpacked / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert f"{newest}.0" == release


def test_the_debian_package(installation, remote, unpacked):
    if not installation.path("PKGLIBDIR").is_relative_to("/usr/lib/postgresql"):
        pytest.skip("needs Debian's PostgreSQL")
    installation.make_in(unpacked, "deb", copt=FAST)
    [package] = unpacked.glob(f"postgresql-{installation.major}-tidb-fdw_*.deb")
    release = scan_in_parallel(installation, remote,
                               lambda prefix: capture(["dpkg-deb", "--extract", package, prefix]))

    assert capture(["dpkg-deb", "--field", package, "Version"]).strip() == release
    depends = capture(["dpkg-deb", "--field", package, "Depends"])
    assert {f"postgresql-{installation.major}", "libmariadb3"} <= set(re.split("[ ,]", depends))
    assert all(" root/root " in line
               for line in capture(["dpkg-deb", "--contents", package]).splitlines())


def test_a_git_clone(installation, remote, folder):
    """Of the working tree as it would be committed, since it may be dirty or have no .git."""
    def git(*arguments, cwd=folder):
        capture(["env", "-i", f"PATH={os.environ['PATH']}", "GIT_CONFIG_NOSYSTEM=1", "git",
                 "-c", "user.name=test", "-c", "user.email=", *arguments], cwd=cwd)

    origin = folder / "origin"
    shutil.copytree(ROOT, origin, symlinks=True, ignore=shutil.ignore_patterns(".git", "build"))
    git("init", cwd=origin)
    git("add", "--all", cwd=origin)
    git("commit", "--message=test", cwd=origin)
    git("clone", origin.as_uri(), "clone")
    scan_in_parallel(installation, remote, make_install(installation, folder / "clone"))
