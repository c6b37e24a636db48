"""A factor model's results as Arrow tables, to be written to files."""

from __future__ import annotations

import pyarrow as pa

from fwl.data.raw import take
from fwl.data.read.arrays import strings
from fwl.models.factors.fit import FactorModelRecord
from fwl.models.factors.rows import specific_variances
from fwl.present.exports import labelled_table


def returns_table(record: FactorModelRecord) -> pa.Table:
    """A row for each period: its label, the factors' returns and the statistics."""
    means, labels = record.means, take(record.design.sections.periods.labels[0], record.period_codes)
    returns = dict(zip(means.periods.terms, means.periods.slopes.T, strict=True))
    return labelled_table({means.time: labels}, returns | means.statistics)


def covariance_table(record: FactorModelRecord) -> pa.Table:
    """A row and a column for each factor."""
    names = record.means.periods.terms
    return labelled_table({"factor": strings(names)}, dict(zip(names, record.covariance(), strict=True)))


def specific_variance_table(record: FactorModelRecord, by: str) -> pa.Table:
    """A row for each level of the column `by`."""
    found = specific_variances(record, by)
    return labelled_table({by: found.labels}, {"specific_variance": found.variances})
