"""`make test`: pg_regress over sql/, then pytest over test/, with one count for both."""

import shutil
import sys
import time
from collections import Counter
from collections.abc import Sequence
from fnmatch import fnmatch
from pathlib import Path
from xml.etree import ElementTree

from . import ROOT, HarnessError
from .database import fresh_database
from .process import capture, run, scratch_folder
from .servers import Servers, running_servers

REGRESS_TIMEOUT = 300
PYTEST_FOUND_NOTHING = 5


def run_tests(names: Sequence[str]) -> int:
    scripts, modules = _select(names)
    with running_servers() as servers:
        outcomes = Counter(_regress(servers, script) for script in scripts)
        if modules:
            outcomes += _pytest(servers, modules)
    if outcomes["failed"]:
        print(f"Results and PostgreSQL's log are in {servers.installation.results}")
    print(", ".join(f"{outcomes[each]} {each}" for each in ("passed", "failed", "skipped")))
    return 1 if outcomes["failed"] else 0


def _select(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The pg_regress tests and pytest arguments that the names stand for; all if none."""
    all_scripts = sorted(path.stem for path in ROOT.glob("sql/*.sql")
                         if path.stem != "tidb_fdw" and not path.stem.startswith("tidb_fdw--"))
    all_modules = sorted(path.stem for path in ROOT.glob("test/test_*.py"))
    scripts: list[str] = []
    modules: list[str] = []
    for name in names or ["*"]:
        file, separator, function = name.partition("::")
        pattern = Path(file).stem
        new_scripts = [each for each in all_scripts if fnmatch(each, pattern) and not function]
        new_modules = [f"test/{each}.py{separator}{function}" for each in all_modules
                       if fnmatch(each, pattern) or fnmatch(each, f"test_{pattern}")]
        if not new_scripts and not new_modules:
            raise HarnessError(f"no test is named {name}; there are: "
                               + " ".join(all_scripts + all_modules))
        scripts += new_scripts
        modules += new_modules
    return scripts, modules


def _regress(servers: Servers, name: str) -> str:
    """Run sql/NAME.sql in databases of its own, and return the outcome."""
    if name.startswith("tidb_") and not servers.remote.is_tidb:
        print(f"{name:<32} skipped (needs TiDB)")
        return "skipped"

    installation = servers.installation
    output = installation.results / "regress" / name
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    started = time.monotonic()
    with fresh_database(servers.postgres, servers.remote) as database:
        try:
            capture([installation.path("PGXS").parents[1] / "test/regress/pg_regress",
                     "--use-existing", f"--dbname={database.name}", "--encoding=UTF8",
                     f"--bindir={installation.path('BINDIR')}", f"--outputdir={output}", name],
                    env=servers.environment() | database.environment(), cwd=ROOT,
                    timeout=REGRESS_TIMEOUT)
        except HarnessError as error:
            diffs = output / "regression.diffs"
            difference = diffs.read_text(errors="replace") if diffs.exists() else ""
            print(f"{name:<32} FAILED, with its output in {output}/results/{name}.out")
            expected = ROOT / "expected" / f"{name}.out"
            print((difference or error) if expected.exists() else f"{expected} does not exist")
            return "failed"
    print(f"{name:<32} ok {time.monotonic() - started:6.1f} s")
    return "passed"


def _pytest(servers: Servers, modules: Sequence[str]) -> Counter[str]:
    with scratch_folder() as folder:
        report = folder / "report.xml"
        status = run([sys.executable, "-m", "pytest", f"--junitxml={report}", *modules],
                     env=servers.environment(), cwd=ROOT)
        cases = list(ElementTree.parse(report).iter("testcase")) if report.exists() else []
    outcomes = Counter(_outcome({child.tag for child in case}) for case in cases)
    if status not in (0, PYTEST_FOUND_NOTHING) and not outcomes["failed"]:
        outcomes["failed"] = 1  # pytest itself failed
    return outcomes


def _outcome(tags: set[str]) -> str:
    if tags & {"failure", "error"}:
        return "failed"
    return "skipped" if "skipped" in tags else "passed"
