"""Model files in TOML."""

import inspect
import tomllib
from pathlib import Path

from latentzoo.core import fields
from latentzoo.core.model import Model
from latentzoo.errors import InputError
from latentzoo.models import registry

_COMMON = """
# Every model also takes these:
# id = "respondent"                     # carried into every per-row output
# levels = { Group = ["C", "T"] }       # makes a column categorical, reference or lowest first
# missing = { "q*" = [8, 9] }           # codes for "no answer"; [] says that all values are real
# priors = { NAME = { distribution = "Normal", sigma = 0.5 } }
"""


def read_model(path: Path) -> Model:
    if not path.is_file():
        raise InputError(f"There is no model file {str(path)!r}. `latentzoo init MODEL` writes one.")
    try:
        return registry.from_mapping(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path.name} is not a valid TOML file: {error}") from error


def template(model: Model) -> str:
    """The model's fields, under its documentation. Column lists take glob patterns."""
    comment = "".join(f"# {line}".rstrip() + "\n" for line in (inspect.getdoc(model) or "").splitlines())
    content = fields.to_mapping(model)
    lines = [fields.toml_line(name, value) + "\n" for name, value in content.items() if value not in (None, {})]
    return f"{comment}\n{''.join(lines)}{_COMMON}# where NAME is one of: {', '.join(model.default_priors)}\n"
