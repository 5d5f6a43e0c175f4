"""A fit as one netCDF file. docs/architecture.md describes the format."""

import io
import os
import zlib
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, get_args

import msgspec
import numpy as np
import pandas as pd
import xarray as xr

from latentzoo.core import fields
from latentzoo.core.records import Finding, Result, Run
from latentzoo.data.columns import Table
from latentzoo.errors import InputError
from latentzoo.fingerprint import fingerprint
from latentzoo.models import registry
from latentzoo.output import replacing
from latentzoo.results import migration

FORMAT = 2
_LIBRARIES = ("latentzoo", "pymc", "pytensor", "nutpie", "numba", "numpy", "arviz")


@dataclass(frozen=True)
class _Header:
    model: dict[str, Any]
    design: Any
    seed: str
    method: str
    findings: tuple[Finding, ...]
    notes: tuple[str, ...]
    parameters: list[str]
    index_names: list[Any]
    priors: dict[str, Any] | None = None
    """Every one that was in force, since defaults may change. Format 1 has none."""


def inference_data(run: Run) -> xr.DataTree:
    """The groups that ArviZ knows."""
    groups = {"posterior": run.result.posterior, "sample_stats": run.statistics}
    tree = xr.DataTree.from_dict({name: group for name, group in groups.items() if len(group)})
    tree.attrs = {"model": run.result.model.name, "method": run.method, "converged": int(run.converged)}
    return tree


def write(run: Run, table: Table, path: str | os.PathLike) -> None:
    result = run.result
    header = _Header(
        fields.to_mapping(result.model),
        result.design,
        str(result.seed),
        run.method,
        run.findings,
        table.notes,
        list(result.draws),
        [name if isinstance(name, str | int | None) else str(name) for name in table.index.names],
        fields.to_mapping(result.model, every_prior=True)["priors"],
    )
    tree = inference_data(run)
    tree.attrs |= {
        "latentzoo_format": FORMAT,
        "header": msgspec.json.encode(header, enc_hook=_encode).decode(),
        "versions": ", ".join(f"{name} {version(name)}" for name in _LIBRARIES),
    }
    tree["diagnostics"] = run.diagnostics
    for group, draws in {"parameters": result.draws, "sampled": result.sampled or {}}.items():
        tree[group] = xr.Dataset({name: ([f"{name}_{axis}" for axis in range(x.ndim)], x) for name, x in draws.items()})
    rows = table.index.set_names([f"index_{level}" for level in range(table.index.nlevels)]).to_frame(index=False)
    rows["keep"] = table.keep
    if table.ids is not None:
        rows["id"] = table.ids
    tree["data"] = xr.Dataset(
        {"columns": ("column_bytes", _pack(table.frame[table.keep])), "rows": ("row_bytes", _pack(rows))}
    )
    # HDF5 recovers badly from a failed write, so the file is put together in memory.
    tree.attrs["checksum"] = _checksum(tree)
    checked = {
        node.path: {name: {"fletcher32": True} for name, x in node.data_vars.items() if x.size and x.ndim}
        for node in tree.subtree
    }
    content = tree.to_netcdf(engine="h5netcdf", encoding=checked)
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def read(path: str | os.PathLike) -> tuple[Run, Table]:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {str(path)!r}.")
    try:
        tree = xr.load_datatree(path, engine="h5netcdf")
        found = tree.attrs.get("latentzoo_format")
        if found is None:
            raise InputError(f"{path.name} is a netCDF file, but not a fit saved by latentzoo.")
        if found > FORMAT:
            raise InputError(f"{path.name} was saved by a newer latentzoo, in format {found}. Upgrade to open it.")
        restored = _restore(tree)
        if found > 1 and tree.attrs["checksum"] != _checksum(tree):
            raise ValueError("its checksum is wrong")
        return restored
    except InputError:
        raise
    except (OSError, LookupError, ValueError, TypeError, AttributeError, RuntimeError, msgspec.MsgspecError) as error:
        raise InputError(f"{path.name} is not a saved fit, or is damaged or cut short ({error}).") from error


def _restore(tree: xr.DataTree) -> tuple[Run, Table]:
    header = msgspec.json.decode(tree.attrs["header"], type=_Header)
    model = registry.from_mapping(header.model)
    in_force = registry.from_mapping(header.model | {"priors": header.priors or migration.format_1_priors(model)})
    changed = {name: prior for name, prior in in_force.priors.items() if prior != model.prior(name)}
    model = replace(model, priors={**changed, **model.priors})
    (design_type,) = get_args(type(model).__orig_bases__[0])  # type: ignore[attr-defined]

    frame, rows = (pd.read_parquet(io.BytesIO(tree["data"][name].to_numpy())) for name in ("columns", "rows"))
    index = rows.set_index(list(rows.filter(like="index_"))).index.set_names(header.index_names)
    ids = rows["id"].rename(model.id) if "id" in rows else None
    keep = rows["keep"].to_numpy()
    used = frame[keep] if tree.attrs["latentzoo_format"] == 1 else frame.set_axis(np.flatnonzero(keep))
    table = Table(used.reindex(range(len(keep))), keep, index, ids, header.notes)

    draws = {name: tree["parameters"][name].to_numpy() for name in header.parameters}
    posterior, statistics, diagnostics = (
        tree[name].to_dataset() if name in tree.children else xr.Dataset()
        for name in ("posterior", "sample_stats", "diagnostics")
    )
    if tree.attrs["latentzoo_format"] == 1:
        model, content, draws = migration.from_format_1(model, header.design, draws)
    else:
        content = header.design
    design = msgspec.convert(msgspec.to_builtins(content, enc_hook=_encode), design_type, dec_hook=_decode)
    sampled = {str(name): x.to_numpy() for name, x in tree["sampled"].items()} if "sampled" in tree.children else {}
    result = Result(model, design, table.used, draws, posterior, int(header.seed), sampled or None)
    return Run(result, header.method, statistics, diagnostics, header.findings), table


def _checksum(tree: xr.DataTree) -> str:
    """HDF5's own checksums cover neither text nor a block that has become all zeros."""

    def digest(values: np.ndarray) -> Any:
        if values.dtype.kind == "M":
            return values.astype("datetime64[us]").astype(str).tolist()
        return values.tolist() if values.dtype.kind in "OUT" else zlib.crc32(np.ascontiguousarray(values))

    variables = {
        f"{node.path}/{name}": digest(x.to_numpy()) for node in tree.subtree for name, x in node.variables.items()
    }
    return fingerprint(tree.attrs["header"], sorted(variables.items()))


def _pack(frame: pd.DataFrame) -> np.ndarray:
    """Parquet keeps categories of text, dates, intervals and text as they are. Columns of mixed objects become text."""
    plain = {
        name: column.astype(object).infer_objects()
        for name, column in frame.select_dtypes("category").items()
        if column.cat.categories.inferred_type not in ("string", "empty")
    }
    frame = frame.assign(**plain)
    mixed = [name for name in frame if pd.api.types.infer_dtype(frame[name]).startswith(("mixed", "unknown"))]
    return np.frombuffer(frame.astype(dict.fromkeys(mixed, str)).to_parquet(index=False), dtype=np.uint8)


def _encode(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return {"dtype": value.dtype.name, "shape": value.shape, "values": value.ravel().tolist()}
    return value.item()


def _decode(kind: type, value: Any) -> np.ndarray:
    return np.array(value["values"], dtype=value["dtype"]).reshape(value["shape"])
