"""No secret value gets into a bundle, and ordinary error messages come through whole."""

import json

import pytest

from gpunodes.adapters.scrub import scrubbed
from gpunodes.core.text import redact


@pytest.mark.parametrize(
    "line",
    [
        "password: HUSH",
        "login --password HUSH now",
        "export API_KEY='HUSH'",
        "Authorization: Basic HUSHHUSH==",
        "Authorization: Bearer HUSHHUSH",
        '{"auth":"HUSH"}',
        r'msg="{\"token\":\"HUSH\"}"',
        "https://me:a/HUSH@mirror.test/",
        "using hf_HUSH0123456789abcdefghij",
        "-----BEGIN RSA PRIVATE KEY-----\nHUSH\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_secrets_in_text(line):
    assert "HUSH" not in redact(line)


@pytest.mark.parametrize(
    "line",
    [
        "unable to retrieve auth token: invalid username/password: unauthorized: incorrect login",
        'error getting credentials secret "gcp-cloud-credentials": not found',
        "pulling docker://mirror.test:5000/driver@sha256:0123",
    ],
)
def test_errors_stay(line):
    assert redact(line) == line


def test_secrets_in_objects():
    container = {"command": ["nfd-worker", "-pHUSH"], "args": ["HUSH"], "env": [{"name": "A", "value": "HUSH"}]}
    obj = {"metadata": {"annotations": {"team/db": "HUSH", "gpunodes/ttl": "4h"}}, "spec": {"containers": [container]}}
    text = json.dumps(scrubbed(obj))
    assert "HUSH" not in text and "nfd-worker" in text and "4h" in text
