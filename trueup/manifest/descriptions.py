"""Reads the docstrings under a section's fields, which the JSON Schema and the reference show.

Pydantic's `use_attribute_docstrings` would do this whenever a section is defined. That parses the source of about a
hundred classes in each command that reads a manifest.
"""

import ast
import inspect
from functools import cache
from importlib import import_module
from itertools import pairwise

from pydantic import BaseModel


def description_of(section: type[BaseModel], field: str) -> str | None:
    """Return the docstring under a field, in the nearest class that declares the field."""
    declaring = next(each for each in section.__mro__ if field in inspect.get_annotations(each))
    return _docstrings_in(declaring.__module__).get((declaring.__name__, field))


@cache
def _docstrings_in(module: str) -> dict[tuple[str, str], str]:
    """Return a module's field docstrings, by the names of their class and their field."""
    found = {}
    for node in ast.walk(ast.parse(inspect.getsource(import_module(module)))):
        if isinstance(node, ast.ClassDef):
            for pair in pairwise(node.body):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=field)), ast.Expr(value=ast.Constant(value=str(text))):
                        found[node.name, field] = inspect.cleandoc(text)
    return found
