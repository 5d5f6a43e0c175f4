"""A model's fields: their types, their glob patterns, and their form in TOML and JSON."""

import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import MISSING, fields, replace
from itertools import combinations
from typing import Any, get_args, get_origin, get_type_hints

import msgspec

from latentzoo.data.columns import matching
from latentzoo.errors import InputError, unknown
from latentzoo.priors import Prior


def validate_fields(model: Any) -> None:
    """Check each field against its annotation, and replace it by a plain copy."""
    hints = get_type_hints(type(model))
    for field in fields(model):
        value, hint = getattr(model, field.name), hints[field.name]
        if field.name == "priors":
            object.__setattr__(model, "priors", _priors(value))
            continue
        if value is None and field.default_factory is not MISSING:
            value = field.default_factory()
        elif get_origin(hint) is Sequence and value is None:
            value = []
        elif isinstance(value, str) and Sequence[str] in (hint, *get_args(hint)):
            value = [value]
        elif field.name in model.column_fields and isinstance(value, Mapping):
            value = {name: [part] if isinstance(part, str) else part for name, part in value.items()}
        try:
            value = msgspec.convert(_finite(msgspec.to_builtins(value, enc_hook=_plain)), hint)
        except (msgspec.ValidationError, TypeError) as error:
            expected = str(hint).replace("collections.abc.", "").replace("typing.", "")
            raise InputError(f"The field `{field.name}` must be {expected}, not {value!r}.") from error
        object.__setattr__(model, field.name, value)


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _finite(value: Any) -> Any:
    """A saved file holds JSON, which has no NaN or infinity. As codes, their names mean the same."""
    if isinstance(value, dict):
        return {name: _finite(part) for name, part in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(part) for part in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _priors(given: Any) -> dict[str, Prior]:
    if not isinstance(given, Mapping | None):
        raise InputError(f"The field `priors` must map names to priors, not {given!r}.")
    priors = {}
    for name, prior in (given or {}).items():
        if isinstance(prior, Mapping) and "distribution" in prior:
            prior = Prior(**prior)
        if not isinstance(prior, Prior):
            raise InputError(
                f"The prior for {name!r} must be like lz.Prior('Normal', sigma=0.5) or, in a model file, "
                f'{{ distribution = "Normal", sigma = 0.5 }}. Found {prior!r}.'
            )
        priors[name] = prior
    return priors


def expand(patterns: Sequence[str], columns: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """Spell out globs, passing over `taken`. Matches are sorted, so the order of a table's columns is moot."""
    names: list[str] = []
    for pattern in patterns:
        if pattern in columns or not is_glob(pattern):
            names.append(pattern)
        elif found := [name for name in matching(pattern, columns) if name not in taken]:
            names += [name for name in sorted(set(found), key=_natural) if name not in names]
        else:
            raise unknown("column that matches", pattern, columns)
    return names


def members(patterns: Sequence[str], names: Sequence[str], what: str) -> list[str]:
    """Those of a model's own columns that the names or globs mean."""
    for pattern in patterns:
        if not matching(pattern, names):
            raise unknown(f"{what} named", pattern, names)
    return list(dict.fromkeys(name for pattern in patterns for name in matching(pattern, names)))


def _natural(name: str) -> list[Any]:
    """Sorts q2 before q10."""
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"(\d+)", name))]


def is_glob(pattern: str) -> bool:
    return bool(set(pattern) & set("*?["))


def expand_patterns(model: Any, columns: Sequence[str]) -> Any:
    """A glob never takes a column that the model names outright for another purpose."""
    named = [*(name for name, role in model.roles()), model.id]
    changes: dict[str, Any] = {}
    for name in model.column_fields:
        value = getattr(model, name)
        if isinstance(value, Mapping):
            others = [column for column in named if not any(column in part for part in value.values())]
            changes[name] = {group: expand(part, columns, others) for group, part in value.items()}
        else:
            changes[name] = expand(value, columns, named)
    for name in model.predictor_fields:
        listed = [entry for own in model.predictor_fields for entry in changes[own]]
        changes[name] = (
            list(
                dict.fromkeys(
                    x
                    for entry in changes[name]
                    for x in _with_main_effects(entry, columns)
                    if x == entry or x not in listed
                )
            )
            if any(":" in entry for entry in changes[name])
            else changes[name]
        )
    return replace(model, **changes)


def _with_main_effects(entry: str, columns: Sequence[str]) -> list[str]:
    """An interaction after all those of lower order. A column whose name has a colon is no interaction."""
    parts = [entry] if matching(entry, columns) else [part.strip() for part in entry.split(":")]
    return [":".join(some) for count in range(1, len(parts)) for some in combinations(parts, count)] + [entry]


def to_mapping(model: Any, every_prior: bool = False) -> dict[str, Any]:
    """The content of a model file."""
    chosen = {name: model.prior(name) for name in (model.default_priors if every_prior else model.priors)}
    priors = {name: {"distribution": p.distribution, **dict(p.arguments)} for name, p in chosen.items()}
    own_first = sorted(fields(model), key=lambda field: bool(field.kw_only))
    return {"model": model.name, **{f.name: getattr(model, f.name) for f in own_first}, "priors": priors}


def from_mapping(kind: Any, content: Mapping[str, Any]) -> Any:
    """A model of class `kind` from the fields in a model file."""
    known = {field.name: field for field in fields(kind)}
    for name in content:
        if name not in known:
            raise unknown(f"{kind.name} field", name, known)
    for name, field in known.items():
        if name not in content and field.default is MISSING and field.default_factory is MISSING:
            raise InputError(f"The {kind.name} model needs the field `{name}`.")
    return kind(**content)


def refuse_overlap(groups: Mapping[str, Sequence[str]], what: str) -> None:
    """Each group has columns, and each column one group."""
    home: dict[str, str] = {}
    for group, columns in groups.items():
        if not columns:
            raise InputError(f"The {what} {group!r} lists no columns. Fill it or remove it.")
        for column in columns:
            if home.setdefault(column, group) != group:
                raise InputError(f"{column!r} is in two {what}s, {home[column]!r} and {group!r}. Keep it in one.")


def changes(model: Any, other: Any) -> dict[str, Any]:
    """The fields in which `other` differs."""
    own = to_mapping(model)
    return {name: value for name, value in to_mapping(other).items() if value != own[name]}


def toml_line(name: str, value: Any) -> str:
    """Of a model file, which has no way to write None."""
    return f"# leave out {name}" if value is None else f"{name} = {_toml(value)}"


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{json.dumps(name)} = {_toml(part)}" for name, part in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
