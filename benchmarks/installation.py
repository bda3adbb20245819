"""Install the last commit into clean environments outside the checkout, and use it there as a stranger would."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MAIN_JOB = """
import importlib.util, shutil, numpy as np, harmonium as hm
from sklearn.datasets import load_digits
from sklearn.model_selection import cross_val_score
assert not (importlib.util.find_spec("torch") or shutil.which("cc") or shutil.which("gcc"))
np.save("digits.npy", X := load_digits().data >= 8)
model = hm.RBM(16, n_epochs=20, random_state=0)
print(model.fit(X).log_likelihood(X))
assert (cross_val_score(model, X, n_jobs=2) == cross_val_score(model, X)).all()
"""
COMMANDS = [
    "fit digits.npy -o model.safetensors --hidden 16 --epochs 20",
    "score model.safetensors digits.npy",
    "sample model.safetensors -n 16 -o samples.png",
    "transform model.safetensors digits.npy -o features.xlsx",
    "report model.safetensors digits.npy -o report.html",
]
TYPED = """
from typing import assert_type
import harmonium as hm
assert_type(hm.RBM(8).fit([[0, 1]]).log_likelihood([[0, 1]]), hm.Estimate)
"""
NOTEBOOK = """
import time
from jupyter_client.manager import run_kernel
with run_kernel() as client:
    def run(code):
        assert client.execute_interactive(code)["content"]["status"] == "ok"
    run("import numpy as np, harmonium as hm; X = np.load('digits.npy'); model = hm.RBM(200, n_epochs=9).fit(X)")
    client.execute("model.set_params(n_epochs=10**6).fit(X)")
    time.sleep(3)
    pressed = time.monotonic()
    client.parent.interrupt_kernel()
    assert client.get_shell_msg(timeout=30)["content"]["ename"] == "KeyboardInterrupt"
    print(f"Jupyter answers an interrupt in {time.monotonic() - pressed:.2f} s")
    run("assert len(model.history_) > 9; display(model); print(model.sample(2, n_steps=5).shape)")
"""


class Environment:
    def __init__(self, folder):
        self.folder, self.programs = folder, folder / "venv" / "bin"
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)

    def pip(self, *arguments):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run([self.programs / "pip", "--quiet", *arguments], env=environment, cwd=self.folder, check=True)

    def run(self, program, *arguments, prefix=(), home=None):
        """With no program on the path but the environment's own."""
        environment = {"PATH": str(self.programs), "HOME": str(home or self.folder)}
        subprocess.run([*prefix, self.programs / program, *arguments], env=environment, cwd=self.folder, check=True)

    def do_main_job(self):
        self.run("python", "-c", MAIN_JOB)
        for command in COMMANDS:
            self.run("harmonium", *command.split())


def git_url():
    commit = subprocess.check_output(["git", "-C", ROOT, "rev-parse", "HEAD"], text=True).strip()
    return f"git+{ROOT.as_uri()}@{commit}"


def wheel(place):
    """Also read-only, with a home folder and without; then the types, and Jupyter."""
    place.pip("wheel", "--no-deps", git_url())
    place.pip("install", *place.folder.glob("*.whl"))
    # Root writes to read-only folders, unless it gives up that right.
    prefix = [shutil.which("setpriv"), "--bounding-set=-dac_override"] if os.getuid() == 0 else []
    subprocess.run(["chmod", "-R", "a-w", place.folder / "venv"], check=True)
    for home in place.folder / "venv", place.folder:
        place.run("python", "-c", "import harmonium as hm; hm.RBM(2).fit([[0, 1]])", prefix=prefix, home=home)
    assert not any((place.folder / "venv").rglob("*.nbi"))
    assert any((place.folder / ".cache").rglob("*.nbi"))
    subprocess.run(["chmod", "-R", "u+w", place.folder / "venv"], check=True)
    place.do_main_job()
    place.pip("install", "mypy", "ipykernel")
    place.run("mypy", "--strict", "-c", TYPED)
    place.run("python", "-c", NOTEBOOK)


def lowest(place):
    """From a git URL, with the lowest version of each dependency; then the tests."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    place.pip("install", git_url(), *(wanted.replace(">=", "==") for wanted in project["dependencies"]))
    place.do_main_job()
    place.pip("install", "hypothesis", "polars", "pytest")
    # Old libraries use parts of newer ones that are now deprecated.
    place.run("pytest", "--quiet", "-p", "no:cacheprovider", "-W", "ignore::DeprecationWarning", ROOT / "tests")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (wheel, lowest)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=checks, default=checks)
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as folder:
            checks[name](Environment(Path(folder)))
        print(f"{name}: passed")
