"""The docstrings of a manifest's fields, which are read only when a schema is asked for."""

import subprocess
import sys

from tests.rig.stack import ROOT
from trueup.manifest.descriptions import description_of
from trueup.manifest.schema import Section


class Parent(Section):
    inherited: int = 0
    """The first line,
    and the second."""
    replaced: int = 0
    """The parent's."""


class Child(Parent):
    bare: int = 0
    replaced: int = 1
    """The child's."""


def test_a_field_is_described_by_the_nearest_class_that_declares_it():
    assert {name: description_of(Child, name) for name in Child.model_fields} == {
        "inherited": "The first line,\nand the second.",
        "replaced": "The child's.",
        "bare": None,
    }


def test_loading_a_manifest_parses_no_source_code():
    script = (
        "import linecache; from trueup.clouds.loader import load_file; load_file('examples/minimal.yaml', "
        "{'AZURE_SUBSCRIPTION_ID': '00000000-0000-0000-0000-000000000000'}); "
        "print([file for file in linecache.cache if 'trueup' in file and file.endswith('.py')])"
    )

    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True).stdout == "[]\n"
