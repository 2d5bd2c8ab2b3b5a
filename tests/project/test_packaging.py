"""What an installed GUACS has, and what it loads."""

import os
import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support.needs import CHECKOUT

UV = CHECKOUT / ".tools" / "bin" / "uv"
_SHIPPED = {"authz": "", "guacs": "", "mgmt_app": "", "publishers": ""}
_SHIPPED |= dict.fromkeys(("examples", "policies", "schemas"), "guacs/")


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_wheel_has_every_file_and_runs_the_demo_with_no_extras_outside_the_checkout(tmp_path):
    if not UV.exists():
        pytest.skip("needs the uv that `make test` installs")
    source, environment = tmp_path / "source", tmp_path / "environment"
    shutil.copytree(
        CHECKOUT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "target")
    )
    files = [path.relative_to(source) for name in _SHIPPED for path in (source / name).rglob("*") if path.is_file()]
    run(UV, "build", "--wheel", "--python", sys.executable, "--out-dir", tmp_path, source)
    [wheel] = tmp_path.glob("*.whl")
    packed = set(zipfile.ZipFile(wheel).namelist())
    assert {f"{_SHIPPED[path.parts[0]]}{path}" for path in files} - packed == set()

    locked = run(UV, "export", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes", cwd=source)
    (tmp_path / "locked.txt").write_text(locked)
    shutil.rmtree(source)
    run(UV, "venv", "--python", sys.executable, environment)
    run(UV, "pip", "install", "--python", environment, "--constraint", "locked.txt", wheel, cwd=tmp_path)
    guacs, outside = environment / "bin" / "guacs", {"cwd": tmp_path, "env": {"PATH": os.defpath, "LANG": "C.UTF-8"}}
    assert "JobFailed" in run(guacs, "demo", "--tour", **outside)

    (tmp_path / "jobs.csv").write_text(
        run(guacs, "convert", "globus", CHECKOUT / "examples/logs/globus", "--to", "csv")
    )
    for extra, arguments in {
        "postgresql": ["init", "site", "--name", "A", "--database", "postgresql://127.0.0.1:1/none"],
        "forecast": ["forecast", "evaluate", "jobs.csv"],
        "zookeeper": ["agent", "--capacity", "--zookeeper", "127.0.0.1:1"],
    }.items():
        refusal = subprocess.run([guacs, *arguments], capture_output=True, text=True, timeout=60, **outside)
        assert (refusal.returncode, f".[{extra}]" in refusal.stderr) == (1, True), refusal.stderr


def test_help_loads_no_heavy_library():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "guacs", "--help"], capture_output=True, text=True)
    loaded = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "click" in loaded
    assert loaded & {"sqlalchemy", "spyne", "zeep", "uvicorn", "starlette", "numpy", "xmlschema", "rich"} == set()
