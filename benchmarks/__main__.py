"""Run benchmarks, and rewrite their sections of the manual.

uv run python -m benchmarks                    everything, which takes hours
uv run python -m benchmarks ideal_point.speed  one section; a glob picks several
"""

import argparse
import re
import sys
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path

from benchmarks import harness
from latentzoo.output import write_text

SECTION = r"(<!-- ({}) -->\n).*?(<!-- end -->)"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--data", type=Path, help="a folder with the reference data sets")
    options = parser.parse_args()
    harness.REFERENCE_DATA = options.data
    pages = {
        match[1]: page
        for page in sorted(harness.DOCS.rglob("*.md"))
        for match in re.findall(SECTION.format(r"\w+\.\w+"), page.read_text("utf-8"), re.DOTALL)
    }
    names = sorted(pages, key=lambda name: name.startswith("overview"))  # It draws on the others.
    for name in [name for pattern in options.patterns for name in names if fnmatch(name, pattern)]:
        module, function = name.split(".")
        print(f"Running {name}", file=sys.stderr)
        try:
            text = getattr(import_module(f"benchmarks.{module}"), function)()
        except harness.Absent as reason:
            print(f"Skipped {name}: {reason}", file=sys.stderr)
            continue
        print(text)
        page = pages[name].read_text("utf-8")
        found = re.search(SECTION.format(re.escape(name)), page, re.DOTALL)
        write_text(f"{page[: found.end(1)]}{text}\n{page[found.start(3) :]}", pages[name])


if __name__ == "__main__":
    main()
