"""Each deployment file against its own validator."""

import json
import re
import subprocess
import tomllib
from pathlib import Path

import pytest

from service.plant.load import load_plant
from tests.service.harness import STEELSIGHT

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


@pytest.fixture
def run_program(program):
    def run_program(name, *arguments):
        result = subprocess.run([program(name), *arguments], capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout + result.stderr

    return run_program


def test_the_image_gets_the_whole_package_and_nothing_else():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in lines
    assert {line[1:] for line in lines if line[0] == "!"} == {
        *packages,
        "constraints.txt",
        "pyproject.toml",
        project["project"]["readme"],
    }


@pytest.mark.parametrize("name", ["demo", "plant"])
def test_compose(run_program, name):
    path = DEPLOY / f"compose.{name}.yaml"
    config = json.loads(run_program("docker-compose", "--file", path, "config", "--format", "json"))
    build = config["services"]["steelsight"]["build"]
    assert f" AS {build['target']}\n" in Path(build["context"], "Dockerfile").read_text()


def test_the_demo_takes_the_options_that_compose_gives_it(steelsight):
    options = re.findall(r"command: \[demo, (--\w+)", (DEPLOY / "compose.demo.yaml").read_text())
    assert options[0] in steelsight("demo", "--help").stdout


def test_systemd(run_program, tmp_path):
    unit = tmp_path / "steelsight.service"
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/steelsight/bin/steelsight", str(STEELSIGHT)))
    assert unit.name not in run_program("systemd-analyze", "verify", unit)


@pytest.mark.parametrize("site", ["furnace", "caster"])
def test_kubernetes(run_program, tmp_path, site):
    built = tmp_path / "built.yaml"
    run_program("kustomize", "build", DEPLOY / "kubernetes" / site, "--output", built)
    assert run_program("kubernetes-validate", "--strict", built).count(" passed ") == 4


def test_prometheus(run_program):
    run_program(
        "promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus" / "prometheus.yaml"
    )
    run_program("promtool", "test", "rules", Path(__file__).with_name("alerts.test.yaml"))


@pytest.mark.parametrize("path", sorted(DEPLOY.rglob("plant.toml")), ids=lambda p: p.parent.name)
def test_plant_files_load_with_every_option_uncommented(monkeypatch, tmp_path, path):
    monkeypatch.setenv("CAMERA_PASSWORD", "for the camera")
    monkeypatch.setenv("OPCUA_PASSWORD", "for the server")
    uncommented = tmp_path / "plant.toml"
    uncommented.write_text(re.sub(r"^# (\w+ = )", r"\1", path.read_text(), flags=re.MULTILINE))
    for plant in (load_plant(path), load_plant(uncommented)):
        assert plant.cameras
        assert plant.server.data_dir == Path("/var/lib/steelsight")
