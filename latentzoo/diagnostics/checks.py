"""The findings of all checks on one fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from latentzoo.core.model import Model
from latentzoo.core.records import Finding, Result, Run
from latentzoo.data.columns import Table
from latentzoo.diagnostics.influence import influence
from latentzoo.diagnostics.predictive import Comparison, compare_with_replicates
from latentzoo.diagnostics.remedies import Assessor, combined
from latentzoo.errors import unknown


@dataclass(frozen=True, repr=False)
class Checks:
    """Iterate over the findings, or look one up by name."""

    findings: tuple[Finding, ...]
    remedy: Model | None = None
    """One model with the remedies of all problems, as far as they go together, or None if no problem has one."""

    @property
    def ok(self) -> bool:
        """Whether no finding is a problem."""
        return not self.problems

    @property
    def problems(self) -> list[Finding]:
        """The findings that put the answer in doubt."""
        return [finding for finding in self.findings if not finding.ok]

    @property
    def notes(self) -> list[Finding]:
        """The departures from the model that leave the answer standing."""
        return [finding for finding in self.findings if finding.verdict == "note"]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, name: str) -> Finding:
        by_name = {finding.name: finding for finding in self.findings}
        if name not in by_name:
            raise unknown("check", name, by_name)
        return by_name[name]

    def __repr__(self) -> str:
        return "\n".join(map(str, self.findings))


def check(run: Run, table: Table, comparisons: Sequence[Comparison]) -> Checks:
    result, model = run.result, run.result.model
    can_measure = run.converged and model.can_be_approximated(result.design)
    assessed = map(
        Assessor(result, _recheck, can_measure), [*model.checks(result), *(x.finding() for x in comparisons)]
    )
    untested = (Finding.not_run(*pair) for pair in model.predictive(result.design, result.data).untested.items())
    labels = (table.index if table.ids is None else pd.Index(table.ids))[table.keep]
    rows = Finding(
        "data", True, " ".join([f"Read {len(table.keep):,} rows.", *table.notes, *model.notes(result.design)])
    )
    findings = *run.findings, *assessed, *untested, *_survey_design(result), influence(result, labels), rows
    return Checks(findings, combined(result, [x.remedy for x in findings if x.remedy and not x.ok]))


def _recheck(result: Result, name: str) -> Finding | None:
    found = [x.finding() for x in compare_with_replicates(result, name)] or result.model.checks(result)
    return next((finding for finding in found if finding.name == name), None)


def _survey_design(result: Result) -> list[Finding]:
    if not (survey := result.model.survey(result.data)):
        return []
    unit = "clusters" if result.model.survey_columns[1] else "weighted rows"
    message = f"Intervals allow for {survey.clusters:,} {unit}."
    if survey.clusters >= 20:
        return [Finding("survey design", True, message)]
    return [Finding.note("survey design", f"{message} With so few, they are wide and themselves uncertain.")]
