"""A fitted projection to the header and arrays of its file, and back. docs/fitted-projections.md is the contract.

The kernel checks no index, so every position and every length is checked here.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

from fwl.data.container import ContainerWriter, Damaged, Entry, path_of, read_container
from fwl.data.read.file import PathLike
from fwl.errors import FwlError
from fwl.formula.spec import Key
from fwl.models.fitted.input_types import KINDS, InputType
from fwl.models.fitted.record import Check, FittedSignal, Part, ProjectionRecord, Sum
from fwl.models.fitted.stored_labels import labels_entry, read_labels, read_zone
from fwl.models.fitted.stored_variables import read_states, read_variable, variable_entry

T = TypeVar("T")


def save_record(record: ProjectionRecord, path: PathLike, force: bool) -> None:
    """Write the file, whole or not at all."""
    writer = ContainerWriter()
    variables = {variable: i for i, variable in enumerate(dict.fromkeys([*record.labels, *record.numbers]))}
    keys = {key: i for i, key in enumerate(record.levels)}

    def sum_entry(parts: Sum) -> list[Any]:
        return [[part, writer.put(coefficients)] for part, coefficients in parts.items()]

    header = {
        "kind": "projection",
        "description": record.description,
        "variables": [
            variable_entry(one, record.states.get(one, ()), record.level_count(record.by), writer)
            | {"labels": labels_entry(record.labels[one], one.name, writer) if one in record.labels else None}
            for one in variables
        ],
        "inputs": [{"name": name, **own._asdict()} for name, own in record.types.items()],
        "keys": [
            [[variables[one], writer.put(own, "<i8")] for one, own in zip(key, positions, strict=True)]
            for key, positions in record.levels.items()
        ],
        "by": keys.get(record.by),
        "parts": [
            {"keys": [keys[key] for key in part.keys], "numbers": [[variables[one], end] for one, end in part.numbers]}
            for part in record.parts
        ],
        "checks": [
            [{"value": sum_entry(check.value), "slack": sum_entry(check.slack)} for check in checks]
            for checks in record.checks
        ],
        "columns": [
            {
                "name": signal.name,
                "bounds": signal.bounds and list(map(writer.put, signal.bounds)),
                "fitted": sum_entry(signal.fitted),
                "scales": writer.put(signal.scales),
                "checks": signal.checks,
            }
            for signal in record.signals
        ],
    }
    writer.write(header, path, force)


def load_record(path: PathLike) -> ProjectionRecord:
    """What a file holds."""
    name = path_of(path)
    try:
        return _read(read_container(name))
    except Damaged as damage:
        raise FwlError(f"'{name}' is damaged: {damage}. Copy it again, or fit and save the projection anew.") from None


def _read(header: Entry) -> ProjectionRecord:
    header["kind"].choice(["projection"])
    described = header["variables"].items()
    variables = _distinct(list(map(read_variable, described)), header["variables"])
    labels = {
        variable: read_labels(entry["labels"])
        for variable, entry in zip(variables, described, strict=True)
        if not entry["labels"].is_null
    }

    keys: list[Key] = []
    levels = {}
    for entry in header["keys"].items():
        ids = []
        positions: list[np.ndarray] = []
        for which, places in (pair.items(2) for pair in entry.items()):
            ids.append(_chosen(which, variables))
            positions.append(places.array(len(positions[0]) if positions else None, "<i8"))
            if positions[-1].min() < 0 or positions[-1].max() >= len(labels.get(ids[-1], ())):
                raise places.wrong("points beyond the labels")
        if not ids:
            raise entry.wrong("has a key without ids")
        keys.append(tuple(ids))
        levels[keys[-1]] = tuple(positions)
    _distinct(keys, header["keys"])
    by = () if header["by"].is_null else _chosen(header["by"], keys)
    groups = len(levels[by][0]) if by else 1

    parts = tuple(
        Part(
            keys=tuple(_chosen(which, keys) for which in entry["keys"].items(most=len(keys) + 1)),
            numbers=tuple(
                (_chosen(which, variables), suffix.of(str))
                for which, suffix in (pair.items(2) for pair in entry["numbers"].items())
            ),
        )
        for entry in header["parts"].items()
    )
    sizes = [math.prod(len(levels[key][0]) for key in part.keys) for part in parts]

    def read_sum(entry: Entry) -> Sum:
        pairs = [pair.items(2) for pair in entry.items()]
        return {which.below(len(parts)): coefficients.array(_chosen(which, sizes)) for which, coefficients in pairs}

    checks = tuple(
        tuple(Check(read_sum(check["value"]), read_sum(check["slack"])) for check in entry.items())
        for entry in header["checks"].items()
    )

    def read_signal(entry: Entry) -> FittedSignal:
        bounds = [] if entry["bounds"].is_null else [one.array(groups) for one in entry["bounds"].items(2)]
        return FittedSignal(
            name=entry["name"].of(str),
            fitted=read_sum(entry["fitted"]),
            scales=entry["scales"].array(groups),
            bounds=(bounds[0], bounds[1]) if bounds else None,
            checks=entry["checks"].below(len(checks)),
        )

    signals = tuple(map(read_signal, header["columns"].items()))
    if not _distinct([signal.name for signal in signals], header["columns"]):
        raise header["columns"].wrong("is empty")
    return ProjectionRecord(
        description=header["description"].of(str),
        by=by,
        labels=labels,
        levels=levels,
        states={
            variable: read_states(variable, entry["learnt"], groups)
            for variable, entry in zip(variables, described, strict=True)
            if variable.calls
        },
        types={entry["name"].of(str): _read_type(entry) for entry in header["inputs"].items()},
        parts=parts,
        checks=checks,
        signals=signals,
    )


def _read_type(entry: Entry) -> InputType:
    order = None if entry["order"].is_null else tuple(entry["order"].texts())
    return InputType(entry["kind"].choice(KINDS), read_zone(entry["zone"]), order)


def _chosen(position: Entry, items: Sequence[T]) -> T:
    return items[position.below(len(items))]


def _distinct(items: list[T], entry: Entry) -> list[T]:
    if len(set(items)) < len(items):
        raise entry.wrong("lists one thing twice")
    return items
