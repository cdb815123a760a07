import os
import sys
from pathlib import Path

from trueup.clouds.protocol import Settings
from trueup.clouds.registry import parse
from trueup.manifest.reader import MAX_BYTES, decode, read_documents
from trueup.model.base import Json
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


def load(path: str | os.PathLike[str], settings: Settings | None = None) -> Json:
    """Reads and checks a manifest, as a `trueup/v1` mapping. `settings` stand in for the environment."""
    text, source = read_text(path)
    documents = read_documents(text, source)
    if not documents:
        raise InvalidManifest([Problem((), "the file is empty. `trueup init` prints a manifest to start from", source)])
    if len(documents) > 1:
        raise InvalidManifest(
            [documents[1].place(Problem((), "a second document starts here. A file holds one cluster"))]
        )
    try:
        return parse(documents[0].data, os.environ if settings is None else settings).to_json()
    except InvalidManifest as error:
        raise InvalidManifest([documents[0].place(problem) for problem in error.problems]) from None
