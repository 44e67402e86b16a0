"""Kubeconfig files."""

import base64
import secrets

import yaml


def embed(path):
    return base64.b64encode(path.read_bytes()).decode()


def write(directory, server, ca_file, user):
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "lab",
        "clusters": [{"name": "lab", "cluster": {"server": server, "certificate-authority-data": embed(ca_file)}}],
        "users": [{"name": "lab", "user": user}],
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
    }
    path = directory / f"kubeconfig-{secrets.token_hex(4)}"
    path.touch(0o600)
    path.write_text(yaml.safe_dump(config))
    return path
