"""The last release, taken from git's history, so that a figure can stand beside the one that it replaces."""

import compileall
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).parents[1]
BASELINE = "0efb96ec0e7e22c251b8732d5104bff1080cc3e2"
"""The commit of release 0.1.0."""


@contextmanager
def released_source() -> Iterator[Path]:
    """Return a directory that holds the release's package. `python -m` imports it when it is run there."""
    with TemporaryDirectory() as name:
        directory = Path(name)
        subprocess.run(
            ["git", "archive", "--output", directory / "source.tar", BASELINE, "trueup"], cwd=ROOT, check=True
        )
        with tarfile.open(directory / "source.tar") as archive:
            archive.extractall(directory, filter="data")
        compileall.compile_dir(directory, quiet=1)  # An installed package is compiled too.
        yield directory
