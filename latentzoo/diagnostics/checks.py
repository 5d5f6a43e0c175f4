"""The findings of all checks on one fit."""

from collections.abc import Iterator
from dataclasses import dataclass

from latentzoo.core.records import Finding, Result
from latentzoo.errors import unknown


@dataclass(frozen=True, repr=False)
class Checks:
    """Iterate over the findings, or look one up by name."""

    findings: tuple[Finding, ...]

    @property
    def ok(self) -> bool:
        return not self.problems

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if not finding.ok]

    def __iter__(self) -> Iterator[Finding]:
        return iter(self.findings)

    def __getitem__(self, name: str) -> Finding:
        by_name = {finding.name: finding for finding in self.findings}
        if name not in by_name:
            raise unknown("check", name, by_name)
        return by_name[name]

    def __repr__(self) -> str:
        return "\n".join(map(str, self.findings))


def survey_design(result: Result) -> list[Finding]:
    if not (survey := result.model.survey(result.data)):
        return []
    unit = "clusters" if result.model.survey_columns[1] else "weighted rows"
    advice = "" if survey.clusters >= 20 else " With so few, they are rough."
    return [
        Finding("survey design", not advice, f"Intervals use the sandwich over {survey.clusters:,} {unit}.{advice}")
    ]
