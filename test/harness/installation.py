"""Building the extension for the PostgreSQL that PG_CONFIG names, leaving that one unchanged."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from . import BUILD, ROOT, HarnessError, sanitizers
from .process import capture

SOURCES = ("Makefile", "*.control", "sql/tidb_fdw.sql", "sql/tidb_fdw--*.sql",
           "include/**/*.h", "src/**/*.[ch]")

# For headers that the packager's C library had, and this one lacks.
FALLBACK_HEADERS = f"-idirafter{Path(__file__).with_name('fallback')}"

# Puts the extension's files under a prefix, as DESTDIR does
Installer = Callable[[Path], object]


class Installation:
    def __init__(self) -> None:
        program = os.environ.get("PG_CONFIG", "pg_config")
        self.pg_config = os.path.abspath(shutil.which(program) or program)
        lines = capture([self.pg_config], env={"LC_ALL": "C"}).splitlines()
        self.settings = {name: value for name, _, value in (x.partition(" = ") for x in lines)}
        self.version = self.settings["VERSION"]
        self.major = int(self.version.split()[1][:2])
        self.results = BUILD / f"pg{self.major}{'-sanitized' if sanitizers.ENABLED else ''}"

    def path(self, name: str) -> Path:
        return Path(self.settings[name])

    @cached_property
    def compiler(self) -> str:
        """pg_config may name a compiler that only the packager's machine had."""
        own = self.settings["CC"]
        return os.environ.get("CC") or (own if shutil.which(own.split()[0]) else "gcc")

    @cached_property
    def _cflags(self) -> str:
        """PostgreSQL's flags, less the warnings that another compiler does not know."""
        def is_known(flag: str) -> bool:
            try:
                capture([*self.compiler.split(), "-Werror", "-Wall", flag, "-E", "-xc", os.devnull])
            except HarnessError:
                return False
            return True

        return " ".join(flag for flag in self.settings["CFLAGS"].split()
                        if not flag.startswith("-W") or is_known(flag))

    def _variables(self, copt: str) -> list[str]:
        copt = copt or os.environ.get("COPT", sanitizers.FLAGS if sanitizers.ENABLED else "")
        variables = [f"PG_CONFIG={self.pg_config}", f"CC={self.compiler}", f"COPT={copt}"]
        if self.compiler != self.settings["CC"]:
            variables.append(f"CFLAGS={self._cflags} {FALLBACK_HEADERS} {copt}")
        return variables

    def make_in(self, folder: Path, *arguments: str, copt: str = "") -> str:
        """Run make for this PostgreSQL, and return what it prints."""
        return capture([os.environ.get("MAKE", "make"), "-s", f"-j{os.cpu_count()}",
                        *self._variables(copt), *arguments], env={"MAKEFLAGS": ""}, cwd=folder)

    def make(self, name: str, *arguments: str, copt: str = "") -> str:
        """The same on a copy of the sources under build/.

        With VPATH instead of a copy, make would pick up the objects of an in-tree build.
        """
        folder = self.results / name
        with _locked(self.results / f"{name}.lock"):
            self._copy_sources(folder, self._variables(copt))
            return self.make_in(folder, *arguments, copt=copt)

    def _copy_sources(self, folder: Path, variables: list[str]) -> None:
        sources = sorted(path for pattern in SOURCES for path in ROOT.glob(pattern))

        # make misses changed flags and removed files, so start afresh after either.
        inputs = (sources, (ROOT / "Makefile").read_bytes(), self.settings, variables)
        stamp = folder / f"inputs-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:16]}"
        if not stamp.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            stamp.touch()

        for source in sources:
            copy = folder / source.relative_to(ROOT)
            if not copy.exists() or copy.read_bytes() != source.read_bytes():
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source, copy)

    def install_copy(self, prefix: Path, installer: Installer | None = None) -> Path:
        """Copy the server under prefix and install the extension there, by default this one.

        Returns the copy's bindir.
        """
        bindir, libdir, sharedir = (prefix / self.path(name).relative_to("/")
                                    for name in ("BINDIR", "PKGLIBDIR", "SHAREDIR"))
        for name, copy in (("PKGLIBDIR", libdir), ("SHAREDIR", sharedir)):
            shutil.copytree(self.path(name), copy, symlinks=True, dirs_exist_ok=True,
                            ignore=shutil.ignore_patterns("tidb_fdw*", "*.a", "doc", "man"))
        bindir.mkdir(parents=True, exist_ok=True)
        for program in ("initdb", "pg_config", "postgres"):
            shutil.copy(self.path("BINDIR") / program, bindir)
        if installer:
            installer(prefix)
        else:
            print(self.make("objects", "install", f"DESTDIR={prefix}"), end="")

        # PostgreSQL finds its files relative to its executable, but conda-forge's build does not.
        if capture([bindir / "pg_config", "--sharedir"]).strip() == str(self.path("SHAREDIR")):
            _relocate(bindir / "postgres", {self.path("PKGLIBDIR"): libdir,
                                            self.path("SHAREDIR"): sharedir})
        return bindir


def _relocate(program: Path, paths: Mapping[Path, Path]) -> None:
    """Write other paths into the room that conda leaves after each, as it does to install."""
    code = program.read_bytes()
    for old, new in paths.items():
        wanted = bytes(new) + b"\0"
        present = bytes(old).ljust(len(wanted), b"\0")
        if present not in code:
            raise HarnessError(f"a copy of {program.name} would look for the extension in {old}:"
                               " use a build that can be moved")
        code = code.replace(present, wanted)
    program.write_bytes(code)


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Runs in the same checkout take turns at building."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
