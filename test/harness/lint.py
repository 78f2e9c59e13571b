"""`make lint`: runs every check, also after one has failed."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from . import BUILD, ROOT, HarnessError
from .installation import FALLBACK_HEADERS, Installation
from .jdbc import compile_client
from .process import Command, capture

SHELL_SCRIPTS = ("test/run", "test/bin/remote", ".ci/run", "packaging/make-deb",
                 "packaging/make-dist")


def run_lint() -> int:
    installation = Installation()
    checks = {
        "flake8": partial(_check, [sys.executable, "-m", "flake8"]),
        "mypy": partial(_check, [sys.executable, "-m", "mypy"]),
        "shellcheck": partial(_check, ["shellcheck", *SHELL_SCRIPTS]),
        "javac": partial(compile_client, BUILD / "java", "-Xlint:all", "-Werror"),
        "-Werror": partial(installation.make, "lint", copt="-Werror"),
        "clang-tidy": partial(_clang_tidy, installation),
    }
    status = 0
    for name, check in checks.items():
        try:
            check()
            print(f"{name:<12} ok")
        except HarnessError as error:
            print(f"{name:<12} FAILED\n{error}")
            status = 1
    return status


def _check(command: Command) -> str:
    return capture(command, cwd=ROOT)


def _clang_tidy(installation: Installation) -> str:
    own_flags = installation.make("lint", "--eval=flags: ; @printf '%s\\n' $(CPPFLAGS)", "flags",
                                  copt="-Werror")
    flags = [flag for flag in own_flags.splitlines() if flag.startswith("-D")]
    flags += ["-std=gnu23", "-O2", "-Iinclude", FALLBACK_HEADERS,
              f"-isystem{installation.path('INCLUDEDIR-SERVER')}"]
    flags += ["-isystem" + flag.removeprefix("-I")
              for flag in capture(["mariadb_config", "--include"]).split()]

    def findings(source: str) -> str:
        try:
            _check(["clang-tidy-22", "--quiet", "--warnings-as-errors=*", source, "--", *flags])
        except HarnessError as error:
            return str(error).partition("\n")[2]  # without the long command line
        return ""

    sources = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("src/**/*.c"))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        if report := "".join(pool.map(findings, sources)):
            raise HarnessError(report)
    return ""
