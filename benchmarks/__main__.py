"""Run benchmarks, and rewrite their sections of docs/performance.md.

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

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
SECTION = r"(<!-- ({}) -->\n).*?(<!-- end -->)"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--data", type=Path, help="a folder with the reference data sets")
    options = parser.parse_args()
    harness.REFERENCE_DATA = options.data
    names = [match[1] for match in re.findall(SECTION.format(r"\w+\.\w+"), PAGE.read_text("utf-8"), re.DOTALL)]
    names.sort(key=lambda name: name.startswith("overview"))  # It draws on the others.
    for name in [name for pattern in options.patterns for name in names if fnmatch(name, pattern)]:
        module, function = name.split(".")
        print(f"Running {name}", file=sys.stderr)
        try:
            text = getattr(import_module(f"benchmarks.{module}"), function)()
        except harness.Absent as reason:
            print(f"Skipped {name}: {reason}", file=sys.stderr)
            continue
        print(text)
        page = PAGE.read_text("utf-8")
        found = re.search(SECTION.format(re.escape(name)), page, re.DOTALL)
        write_text(f"{page[: found.end(1)]}{text}\n{page[found.start(3) :]}", PAGE)


if __name__ == "__main__":
    main()
