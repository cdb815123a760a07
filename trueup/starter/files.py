import os
import sys
from pathlib import Path
from typing import Any

from trueup.clouds.protocol import Settings
from trueup.clouds.registry import Reading, read
from trueup.manifest.reader import MAX_BYTES, Document, decode, read_documents
from trueup.model.errors import InvalidManifest, Problem, Refused


def read_text(path: str | os.PathLike[str]) -> tuple[str, str]:
    """A file's text and its name for messages. `-` is standard input."""
    if str(path) == "-":
        return decode(sys.stdin.buffer.read(MAX_BYTES + 1), "<stdin>"), "<stdin>"
    try:
        with Path(path).open("rb") as file:
            return decode(file.read(MAX_BYTES + 1), str(path)), str(path)
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None


class Loaded(dict[str, Any]):
    """A `trueup/v1` mapping that remembers what its import warned of, for the plan to show."""

    def __init__(self, reading: Reading) -> None:
        super().__init__(reading.manifest.to_json())
        self.warnings = reading.warnings


def documents_in(path: str | os.PathLike[str]) -> list[Document]:
    text, source = read_text(path)
    documents = read_documents(text, source)
    if not documents:
        raise InvalidManifest([Problem((), "the file is empty. `trueup init` prints a manifest to start from", source)])
    return documents


def read_file(path: str | os.PathLike[str], settings: Settings, assumed: Settings | None = None) -> Reading:
    return read(documents_in(path), settings, assumed=assumed)


def load(path: str | os.PathLike[str], settings: Settings | None = None) -> Loaded:
    """Reads and checks a manifest, trueup's or Cluster API's. `settings` stand in for the environment."""
    return Loaded(read_file(path, os.environ if settings is None else settings))
