"""What can be checked of `deploy/`, the image and compose with no Docker engine."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from nextread.cli.app import app
from nextread.config.load import load_settings
from nextread.engine.engine import Engine

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
OURS = {name: service for name, service in SERVICES.items() if "build" in service}
DOCKERFILE = (ROOT / "Dockerfile").read_text()


def read_yaml(path):
    return yaml.safe_load((ROOT / path).read_text())


def assert_is_a_command(name, *arguments):
    get_command(app).commands[name].make_context(name, list(arguments))


def test_promtool_passes_the_config_and_the_alerts_own_tests():
    for arguments in ("check", "config", "prometheus.yml"), ("test", "rules", "alerts_test.yml"):
        subprocess.run(["promtool", *arguments], cwd=ROOT / "deploy/prometheus", check=True)


def test_every_alert_is_seen_to_ring_and_is_in_the_manual():
    [group], tests = read_yaml("deploy/prometheus/alerts.yml")["groups"], read_yaml("deploy/prometheus/alerts_test.yml")
    rung = {check["alertname"] for test in tests["tests"] for check in test["alert_rule_test"] if "exp_alerts" in check}
    documented = set(re.findall(r"Nextread\w+", (ROOT / "docs/monitoring.md").read_text()))
    assert {rule["alert"] for rule in group["rules"]} == rung == documented


def test_compose_publishes_ports_on_loopback_only_and_mounts_files_that_exist():
    for service in SERVICES.values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        sources = [volume.partition(":")[0] for volume in service.get("volumes", ())]
        assert all((ROOT / source).exists() for source in sources if source.startswith("."))


@pytest.mark.parametrize("name", OURS)
def test_compose_runs_real_commands_with_real_settings(name, monkeypatch, capsys):
    service = OURS[name]
    source, target, _ = service["volumes"][0].split(":")
    for variable, value in [*re.findall(r"(NEXTREAD_\w+)=(\S+)", DOCKERFILE), *service["environment"].items()]:
        monkeypatch.setenv(variable, re.sub(r"\$\{\w+:-(.*)\}", r"\1", value).replace(target, str(ROOT / source)))
    settings = load_settings(None, {})
    assert capsys.readouterr().err == ""
    assert_is_a_command(*service["command"])
    assert "most-read" in Engine(settings).model_names
    assert f"://{settings.kafka.broker}" in SERVICES["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    [job] = read_yaml("deploy/prometheus/prometheus.yml")["scrape_configs"]
    assert job["static_configs"][0]["targets"] == [f"{host}:{settings.http.port}" for host in settings.http.hosts]
    assert set(settings.http.hosts) == {name for name, service in OURS.items() if service["command"] == ["run"]}


def test_kubernetes_runs_a_real_command_and_probes_real_paths(served):
    deployment, *_ = yaml.safe_load_all((ROOT / "deploy/kubernetes/workers.yaml").read_text())
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    settings, server = load_settings(ROOT / "deploy/kubernetes/nextread.toml", {}), served()
    assert_is_a_command(*container["args"])
    assert "most-read" in Engine(settings).model_names
    assert container["ports"][0]["containerPort"] == settings.http.port
    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        assert server.get(container[probe]["httpGet"]["path"]).status == 200


def test_a_pod_announces_its_own_address(monkeypatch):
    deployment, *_ = yaml.safe_load_all((ROOT / "deploy/kubernetes/workers.yaml").read_text())
    [variable] = deployment["spec"]["template"]["spec"]["containers"][0]["env"]
    assert variable["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP"
    monkeypatch.setenv(variable["name"], "10.1.2.3")
    assert load_settings(ROOT / "deploy/kubernetes/nextread.toml", {}).http.advertised() == ("10.1.2.3", None)


def test_the_image_is_not_root_and_its_build_has_every_file_that_it_copies():
    assert int(re.search(r"^USER (\d+)", DOCKERFILE, re.M)[1]) > 0
    copied = {source for line in re.findall(r"^COPY ([^-].*)", DOCKERFILE, re.M) for source in line.split()[:-1]}
    assert copied == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / source).exists() for source in copied)


def test_a_kernel_compiled_at_the_build_is_loaded_at_the_start(tmp_path):
    image, scratch = tmp_path / "image", tmp_path / "scratch"
    shutil.copytree(ROOT / "deploy", image)
    (image / "probe.py").write_text(
        "from nextread.kernels.jit import kernel\n"
        "double = kernel(lambda number: 2 * number)\n"
        "print(double(21), len(double.stats.cache_hits))"
    )

    def run(folder):
        command = ["sh", image / "entrypoint.sh", sys.executable, image / "probe.py"]
        return subprocess.check_output(command, env=os.environ | {"TMPDIR": str(folder)}, text=True).split()

    assert run(image) == ["42", "0"]
    os.utime(image / "probe.py", (0, 0))  # a layer does not keep exact times
    assert run(scratch) == ["42", "1"]


def test_the_builds_compiling_step_runs_with_no_broker():
    subprocess.run([sys.executable, ROOT / "deploy/compile_kernels.py"], check=True)
