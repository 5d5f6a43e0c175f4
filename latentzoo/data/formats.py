"""The kinds of file that can be read. The CLI's help lists them, so this module imports nothing heavy."""

from pathlib import Path

FORMATS = {
    "text": (".csv", ".tsv", ".tab", ".txt"),
    "gzipped text": (".gz",),
    "Excel": (".xlsx",),
    "Parquet": (".parquet", ".pq"),
    "Feather": (".feather", ".arrow"),
    "Stata": (".dta",),
    "SPSS": (".sav", ".zsav"),
    "SAS": (".sas7bdat",),
    "SAS transport": (".xpt",),
}


def described() -> str:
    return ", ".join(f"{name} ({' '.join(suffixes)})" for name, suffixes in FORMATS.items())


def format_of(path: Path) -> str | None:
    return next((name for name, suffixes in FORMATS.items() if path.suffix.lower() in suffixes), None)
