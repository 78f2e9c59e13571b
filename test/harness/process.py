"""Child processes, ports and folders that never outlive the run."""

import os
import pwd
import random
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NoReturn

from . import HarnessError

Command = Sequence[str | Path]

LOOPBACK = "127.0.0.1"
START_TIMEOUT = 120
STOP_TIMEOUT = 20
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

# PostgreSQL refuses to run as root.
SERVER_ACCOUNT = pwd.getpwnam("nobody") if os.geteuid() == 0 else None


class Interrupted(KeyboardInterrupt):
    """Raised by a stop signal, whose number is the argument."""


def unwind_on_signals() -> None:
    """Make the first stop signal an exception. Later ones must not cut the clean-up short."""
    def interrupt(number: int, _frame: object) -> None:
        for each in STOP_SIGNALS:
            signal.signal(each, lambda *_: None)
        raise Interrupted(number)

    for each in STOP_SIGNALS:
        signal.signal(each, interrupt)


def run_main(main: Callable[[], int]) -> NoReturn:
    """Run a command-line program and exit with its status."""
    unwind_on_signals()
    os.umask(0o022)  # the servers' account must be able to read what we write
    try:
        sys.exit(main())
    except HarnessError as error:
        sys.exit(f"error: {error}")
    except Interrupted as interrupted:
        print("\nInterrupted.", file=sys.stderr)
        sys.exit(128 + interrupted.args[0])


def unprivileged(command: Command) -> Command:
    """The command as run by the servers' account."""
    if not SERVER_ACCOUNT:
        return command
    return ["setpriv", f"--reuid={SERVER_ACCOUNT.pw_uid}", f"--regid={SERVER_ACCOUNT.pw_gid}",
            "--clear-groups", "--pdeathsig=keep", *command]


def hand_over(path: Path) -> None:
    """Give a file or folder to the servers' account."""
    if SERVER_ACCOUNT:
        os.chown(path, SERVER_ACCOUNT.pw_uid, SERVER_ACCOUNT.pw_gid)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder that the servers' account can enter, which root's TMPDIR may not be."""
    parent = tempfile.gettempdir()
    if run(unprivileged(["test", "-x", parent])):
        parent = "/tmp"
    folder = Path(tempfile.mkdtemp(prefix="tidb_fdw.", dir=parent))
    try:
        if SERVER_ACCOUNT:
            folder.chmod(0o755)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def free_port() -> int:
    """A port below the ephemeral range, where no outgoing connection can take it first."""
    while True:
        port = random.SystemRandom().randrange(20000, 32000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port


def wait_until(condition: Callable[[], object], what: str, timeout: float = 10) -> None:
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise HarnessError(f"waited {timeout} s in vain for {what}")
        time.sleep(0.02)


def _stop(child: "subprocess.Popen[bytes]", send: Callable[[int], None], first: int) -> None:
    for number in (first, signal.SIGKILL):
        with suppress(ProcessLookupError):
            send(number)
        with suppress(subprocess.TimeoutExpired):
            child.wait(STOP_TIMEOUT)
            return


def run(command: Command, env: Mapping[str, str] = {}, cwd: Path | None = None) -> int:
    """Run a command on our terminal. If we are interrupted, it gets time to clean up."""
    child = subprocess.Popen(command, env={**os.environ, **env}, cwd=cwd)
    try:
        return child.wait()
    finally:
        _stop(child, child.send_signal, signal.SIGTERM)


@contextmanager
def _detached(command: Command, output: int, env: Mapping[str, str], cwd: Path | None,
              stop: int) -> Iterator["subprocess.Popen[bytes]"]:
    """A process group out of Ctrl-C's reach, so that things stop in the order we choose."""
    child = subprocess.Popen(["setpriv", f"--pdeathsig={signal.Signals(stop).name}", *command],
                             env={**os.environ, **env}, cwd=cwd, start_new_session=True,
                             stdin=subprocess.DEVNULL, stdout=output, stderr=output)
    try:
        yield child
    finally:
        if child.returncode is None:
            _stop(child, lambda number: os.killpg(child.pid, number), stop)


def capture(command: Command, env: Mapping[str, str] = {}, cwd: Path | None = None,
            timeout: float | None = None) -> str:
    """What a command prints, on both streams. A failure raises HarnessError with that text."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        with _detached(command, output.fileno(), env, cwd, signal.SIGTERM) as child:
            # Popen.wait() polls when given a timeout, so pass none where time is measured.
            with suppress(subprocess.TimeoutExpired):
                child.wait(timeout)
            status = child.returncode
        output.seek(0)
        text = output.read()
    if status != 0:
        outcome = f"ran for over {timeout} s" if status is None else "failed"
        raise HarnessError(f"{shlex.join(map(str, command))} {outcome}:\n{text}")
    return text


@contextmanager
def daemon(command: Command, log: Path, ready: Callable[[], bool], stop: int,
           env: Mapping[str, str] = {}) -> Iterator[int]:
    """Run a server in its log's folder, and give its process id once it is ready."""
    with log.open("ab") as file, _detached(command, file.fileno(), env, log.parent, stop) as child:
        wait_until(lambda: child.poll() is not None or ready(), f"{log.stem} to start",
                   START_TIMEOUT)
        if child.returncode is not None:
            tail = log.read_text(errors="replace")[-4000:]
            raise HarnessError(f"{log.stem} did not start:\n{tail}")
        yield child.pid
