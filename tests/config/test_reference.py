import json
import re
import textwrap

import jsonschema
import pytest
import yaml
from pulumi_slipway.config import reference, stackfile

from tests.config.samples import MINIMAL, PROJECT

SCHEMA = jsonschema.Draft202012Validator(json.loads((PROJECT / "stacks/schema.json").read_text()))


def test_generated_files_are_current():
    for path, text in reference.generated(PROJECT).items():
        assert path.read_text() == text, "run: python -m pulumi_slipway.config.reference"


@pytest.mark.parametrize("stack", ["staging", "production"])
def test_the_examples_pass_check_and_the_schema(stack):
    path = PROJECT / f"stacks/Pulumi.{stack}.yaml"
    assert stackfile.inspect(path).warnings == []
    SCHEMA.validate(yaml.safe_load(path.read_text()))


@pytest.mark.parametrize(
    ("line", "valid"),
    [
        ("aws:region: x", True),
        ("slipway:source: conda-forge", True),
        ("slipway:source: {etcd: {secure: x}}", True),
        ("slipway:protect: 'false'", True),
        ("slipway:flags: {etcd: {a: null, b: [1, x], c: {secure: x}}}", True),
        ("slipway:sorce: release", False),
        ("slipway:ssh: {usr: x}", False),
        ("slipway:runtime: docker", False),
        ("slipway:etcd: 3.5", False),
    ],
)
def test_schema(line, valid):
    assert SCHEMA.is_valid(yaml.safe_load(f"{MINIMAL}  {line}\n")) == valid


def test_the_pages_examples_are_accepted(tmp_path):
    whole, fragment = re.findall(r"(?s)```yaml\n(.*?)```", (PROJECT / "docs/settings.md").read_text())
    (tmp_path / "audit.yaml").write_text("kind: Policy\n")
    (tmp_path / "stack.yaml").write_text(whole + textwrap.indent(fragment, "  "))
    assert stackfile.read(tmp_path / "stack.yaml").flags.apiserver["profiling"] is None
