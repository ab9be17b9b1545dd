"""Forks Python processes from a server that has done the slow imports already.

Each has its own folder, environment, output and exit status. It joins its threads and runs its exit
handlers, but does not take the interpreter apart, which costs more than most commands do.
"""

import atexit
import gc
import importlib
import json
import os
import pkgutil
import runpy
import signal
import subprocess
import sys
import tempfile
import types
import warnings
from pathlib import Path

PACKAGES = ("dendrotune", "dendrotune_desktop")
LIBRARIES = ("cma", "scipy.linalg", "scipy.optimize")
NOT_PRELOADED = ("dendrotune.backends.pynn.child", "dendrotune_desktop.__main__")


class ForkServer:
    def __init__(self):
        self._server = None

    def run(self, command, timeout):
        """As `subprocess.run` with captured text, for `python -m ...` and `python -c ...`."""
        if self._server is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            self._server = subprocess.Popen(
                [sys.executable, "-P", __file__], text=True, start_new_session=True, **pipes
            )
        with tempfile.TemporaryDirectory() as folder:
            outputs = [Path(folder, name) for name in ("stdout", "stderr")]
            request = {
                "arguments": command[1:],
                "folder": str(Path.cwd()),
                "environment": dict(os.environ),
                "outputs": list(map(str, outputs)),
                "timeout": timeout,
            }
            try:
                print(json.dumps(request), file=self._server.stdin, flush=True)
                status = int(self._server.stdout.readline())
            except BaseException:
                self.close()
                raise
            printed = [path.read_text() for path in outputs]
        if status == -signal.SIGALRM:
            raise subprocess.TimeoutExpired(command, timeout, *printed)
        return subprocess.CompletedProcess(command, status, *printed)

    def close(self):
        if self._server is not None:
            with self._server as server:
                self._server = None
                os.killpg(server.pid, signal.SIGKILL)


def _preload():
    gc.disable()
    with warnings.catch_warnings(action="ignore"):
        for library in LIBRARIES:
            importlib.import_module(library)
    for package in map(importlib.import_module, PACKAGES):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if not module.name.startswith(NOT_PRELOADED):
                importlib.import_module(module.name)
    # Otherwise each child's collector would touch, and so copy, all that it inherited.
    gc.freeze()
    gc.enable()


def _serve():
    """Returns only in a child, with the request that it is to carry out."""
    for line in sys.stdin:
        if not (child := os.fork()):
            return json.loads(line)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    sys.exit()


def _become(arguments, folder, environment, outputs, timeout):
    signal.alarm(timeout)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate([os.devnull, *outputs]):
        with Path(path).open("wb" if descriptor else "rb") as file:
            os.dup2(file.fileno(), descriptor)
    option, program, *rest = arguments
    sys.argv = [option, *rest]
    sys.path.insert(0, folder)
    if option == "-m":
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        main = sys.modules["__main__"] = types.ModuleType("__main__")
        exec(compile(program, "<string>", "exec"), vars(main))


def _main():
    status = 1

    @atexit.register  # before all others, so it runs last
    def leave():
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(status)

    _preload()
    try:
        _become(**_serve())
        status = 0
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else int(ending.code is not None)
        raise


if __name__ == "__main__":
    _main()
