"""Set fxplab up in .venv, then open the tour or run the tests.

python start.py [JupyterLab's options]
python start.py test [pytest's options]
"""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
STATE = VENV / "fxplab.json"  # also marks the folder as ours to replace
TOUR = "notebooks/00-tour.ipynb"


def say(message):
    print(f"start.py: {message}", flush=True)


def succeeds(*arguments, quietly=False):
    output = subprocess.DEVNULL if quietly else None
    try:
        return subprocess.call([str(PYTHON), *arguments], cwd=ROOT, stdout=output, stderr=output) == 0
    except OSError:
        return False


def read_state():
    try:
        return dict(json.loads(STATE.read_text("utf-8")))
    except (OSError, ValueError, TypeError):
        return {}


def write_state(**state):
    STATE.write_text(json.dumps(state), "utf-8")


def make_environment():
    if VENV.is_dir() and any(VENV.iterdir()):
        if not STATE.exists():
            sys.exit(f"start.py: {VENV} has no working Python and pip. Move or delete it, and run this again.")
        shutil.rmtree(VENV)
    say(f"Creating {VENV}")
    VENV.mkdir(exist_ok=True)
    write_state()
    if subprocess.call([sys.executable, "-m", "venv", str(VENV)]):
        sys.exit("start.py: Python could not create .venv. On Debian or Ubuntu, install the package python3-venv.")


def install(extras, repair):
    # Python compiles what it imports, which is a small part of all this, unless it was told to keep no bytecode.
    options = ["--no-compile"] * (not sys.dont_write_bytecode) + ["--force-reinstall"] * repair
    pip = ["-m", "pip", "install", "--prefer-binary", *options, "--editable"]
    if not succeeds(*pip, f".[{','.join(['mxnet', *extras])}]"):
        say("Trying again without mxnet.")
        if not succeeds(*pip, f".[{','.join(extras)}]" if extras else "."):
            sys.exit("start.py: pip could not install fxplab; its reason is above. Run this again to retry.")
    if not succeeds("-c", "import mxnet", quietly=True):
        succeeds("-m", "pip", "uninstall", "--yes", "mxnet", quietly=True)
        say(
            "Going on without mxnet, which only live Gluon blocks need. It takes Python 3.11 on x86-64 Linux with "
            "libgomp and libquadmath; once you have those, delete .venv and run this again."
        )


def set_up(extras):
    """Install unless an earlier run finished installing the same things, for a checkout in the same place."""
    wanted = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    state = read_state()
    if state.get("installed") == wanted and set(extras) <= set(state["extras"]) and PYTHON.exists():
        return
    if not succeeds("-m", "pip", "--version", quietly=True):
        make_environment()
        state = {}
    extras = sorted({*extras, *state.get("extras", ())})
    say("Installing. This takes a few minutes, the first time only.")
    write_state(installing=True, extras=extras)
    install(extras, repair=bool(state.get("installing")))  # pip takes a half-written package for a whole one
    write_state(installed=wanted, extras=extras)


def run(*arguments):
    """Hand over to the environment's Python, as if the environment had been activated."""
    os.chdir(ROOT)
    os.environ["PATH"] = os.pathsep.join([str(PYTHON.parent), os.environ.get("PATH", os.defpath)])
    os.environ["JUPYTER_PREFER_ENV_PATH"] = "1"  # this environment's kernel, not one that the user installed
    if os.name != "nt":
        os.execv(PYTHON, [str(PYTHON), *arguments])
    signal.signal(signal.SIGINT, lambda number, frame: None)  # Ctrl+C is for the child
    sys.exit(subprocess.call([str(PYTHON), *arguments]))


def main(arguments):
    if sys.version_info < (3, 11):  # noqa: UP036 (any Python may be asked to run this file)
        sys.exit(f"start.py: fxplab needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    if arguments[:1] == ["test"]:
        set_up(["test"])
        run("-m", "pytest", "--numprocesses=2", "--dist=loadfile", *arguments[1:])
    elif arguments[:1] in (["-h"], ["--help"]):
        print(__doc__)
    elif arguments and not arguments[0].startswith("-"):
        sys.exit(f"start.py: there is no command {arguments[0]!r}.\n\n{__doc__}")
    else:
        set_up([])
        as_root = ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
        local = [] if any(each.startswith("--ip") for each in arguments) else ["--ip=127.0.0.1"]
        run("-m", "jupyterlab", f"--LabApp.default_url=/lab/tree/{TOUR}", *local, *as_root, *arguments)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit("start.py: Interrupted. Run this again to finish the set-up.")
    except OSError as error:
        sys.exit(f"start.py: {error}. The checkout must be in a folder that you can write to.")
