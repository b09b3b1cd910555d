"""Check the files that need Docker, Kubernetes or Grafana against those projects' schemas.

`make check-deploy` runs this. The tests check the Prometheus files and the VM cluster file.
"""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import kubernetes_validate
import yaml
from cloudcoil.models.prometheus_operator.v1 import PodMonitor
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

DEPLOY = Path(__file__).parent
BIN = Path(sys.executable).parent
KUBERNETES = "1.34"


def lost(given: Any, kept: Any, path: str = "") -> Iterator[str]:
    """The keys that did not survive being read into a project's typed model, and written again."""
    if isinstance(given, dict):
        for key, value in given.items():
            yield from lost(value, (kept or {}).get(key), f"{path}.{key}")
    elif isinstance(given, list) and isinstance(kept, list):
        for index, pair in enumerate(zip(given, kept, strict=True)):
            yield from lost(*pair, f"{path}[{index}]")
    elif given != kept:
        yield path


def check_kubernetes(resource: dict[str, Any]) -> Iterator[str]:
    """KubeRay publishes no schema as a package, so its pod templates are checked as pods."""
    if resource["kind"] == "PodMonitor":
        model = PodMonitor.model_validate(resource)
        yield from lost(resource, model.model_dump(mode="json", by_alias=True))
        return
    natives = [resource]
    if resource["apiVersion"].startswith("ray.io/"):
        cluster = resource["spec"].get("rayClusterSpec", resource["spec"])
        groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
        natives = [{"apiVersion": "v1", "kind": "Pod"} | group["template"] for group in groups]
    for native in natives:
        try:
            kubernetes_validate.validate(native, KUBERNETES, strict=True)
        except kubernetes_validate.ValidationError as error:
            yield error.message


def check_dashboard(dashboard: dict[str, Any]) -> Iterator[str]:
    yield from lost(dashboard, json.loads(JSONEncoder().encode(Dashboard.from_json(dashboard))))


def check_with(tool: str, *arguments: str | Path) -> Iterator[str]:
    done = subprocess.run([BIN / tool, *arguments], capture_output=True, text=True)
    if done.returncode:
        yield done.stdout + done.stderr


def main() -> None:
    register_default_plugins()
    compose, dockerfile = DEPLOY / "compose.yaml", DEPLOY / "Dockerfile"
    checks = {
        compose: check_with("check-jsonschema", "--builtin-schema=vendor.compose-spec", compose),
        dockerfile: check_with("hadolint", dockerfile),
    }
    for file in sorted(DEPLOY.glob("kuberay/*.yaml")):
        checks[file] = check_kubernetes(yaml.safe_load(file.read_text()))
    for file in sorted(DEPLOY.glob("grafana/dashboards/*.json")):
        checks[file] = check_dashboard(json.loads(file.read_text()))
    faults = {file: list(found) for file, found in checks.items()}
    for file, found in faults.items():
        print(f"{file.relative_to(DEPLOY)}: {'; '.join(found) or 'valid'}")
    sys.exit(any(faults.values()))


if __name__ == "__main__":
    main()
