"""Taking secret values out of what goes into a support bundle."""

import re
from pathlib import Path
from typing import Any

import yaml

from gpunodes.adapters.documents import read_documents
from gpunodes.adapters.folder import FILE_LIMIT
from gpunodes.core.errors import BadInput
from gpunodes.core.text import REDACTED, redact

# These kinds exist to hold values, so they are left out whole.
_LEFT_OUT = {"secrets", "configmaps", "routes", "buildconfigs", "builds"}
_VALUE_LISTS = ("env", "workerEnvs", "masterEnvs", "gcpMetadata", "httpHeaders")
_COMMAND_LINES = {"command": 1, "args": 0}  # how many words stay
_KNOWN_ANNOTATION = re.compile(
    r"(machine|machineconfiguration|autoscaling)\.openshift\.io/|gpunodes/|olm\.|nvidia\.com/|alm-examples"
)


def scrubbed(value: Any, key: str = "") -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list):
        kept = _COMMAND_LINES.get(key, len(value))
        return [scrubbed(item, key) for item in value[:kept]] + [REDACTED] * bool(value[kept:])
    if isinstance(value, dict):
        hidden = {"value": REDACTED} if key in _VALUE_LISTS and "value" in value else {}
        if key == "annotations":
            hidden = {name: REDACTED for name in value if not _KNOWN_ANNOTATION.match(name)}
        return {name: scrubbed(item, name) for name, item in value.items() if name != "managedFields"} | hidden
    return value


def copy_scrubbed(source: Path, destination: Path) -> None:
    """Copies the objects, logs and timestamp of an `oc adm inspect` folder, and nothing that we cannot vet."""
    for path in source.rglob("*"):
        relative = path.relative_to(source)
        kind = relative.parts[3:4] if relative.parts[0] == "namespaces" else ()
        if not path.is_file() or any(Path(name).stem in _LEFT_OUT for name in kind):
            continue
        target = destination / relative
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".yaml":
            try:
                target.write_text(
                    yaml.dump_all(scrubbed(read_documents(path, FILE_LIMIT)), Dumper=yaml.CSafeDumper), encoding="utf-8"
                )
            except BadInput:
                continue
        elif path.suffix == ".log" or path.name == "timestamp":
            target.write_text(redact(path.read_text(encoding="utf-8", errors="replace")), encoding="utf-8")
