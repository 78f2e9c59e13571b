"""Running under AddressSanitizer and UndefinedBehaviorSanitizer, if SANITIZE is set."""

import os
import re
from pathlib import Path

from . import HarnessError
from .process import capture

ENABLED = os.environ.get("SANITIZE", "") not in ("", "0")

FLAGS = "-fsanitize=address,undefined,float-cast-overflow -fno-omit-frame-pointer -O1"
REPORT = re.compile(r"^.*(?:SUMMARY: AddressSanitizer|: runtime error: ).*$", re.MULTILINE)


def server_environment(compiler: str, folder: Path) -> dict[str, str]:
    """PostgreSQL is not linked with the runtime, which must be loaded before all else."""
    if not ENABLED:
        return {}
    runtime = capture([*compiler.split(), "-print-file-name=libasan.so"]).strip()
    if not Path(runtime).is_file():
        raise HarnessError(f"SANITIZE needs GCC's libasan, which {compiler} does not have")

    # This empty library starts the runtime first. Started by the first malloc, inside some
    # library's newlocale(), it would leave the C library's locale lock held for ever.
    starter = folder / "start_asan.so"
    capture([*compiler.split(), "-shared", "-fPIC", "-fsanitize=address", "-Wl,-z,initfirst",
             "-xc", os.devnull, "-o", starter])

    # PostgreSQL frees nothing at exit, and measures its stack by the addresses of variables.
    return {"LD_PRELOAD": f"{runtime} {starter}", "UBSAN_OPTIONS": "print_stacktrace=1",
            "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1"
                            ":allocator_may_return_null=1:quarantine_size_mb=4"}


def check_log(log: Path) -> None:
    """A report need not have failed any test."""
    if ENABLED and (reports := sorted(set(REPORT.findall(log.read_text(errors="replace"))))):
        raise HarnessError(f"the sanitizers' reports are in {log}:\n" + "\n".join(reports))
