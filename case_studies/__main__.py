"""Run the case studies as notebooks, and write their pages to docs/case-studies.

uv run --group docs python case_studies            all of them
uv run --group docs python case_studies hidden     those whose name has this word
"""

import re
import subprocess
import sys
from pathlib import Path

import jupytext
from nbclient import NotebookClient
from nbconvert import MarkdownExporter
from traitlets.config import Config

HERE = Path(__file__).resolve().parent
PAGES = HERE.parent / "docs" / "case-studies"


def render(script):
    name, notebook = script.stem.replace("_", "-"), jupytext.read(script)
    NotebookClient(notebook, timeout=None, resources={"metadata": {"path": HERE}}).execute()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            # Warnings name this machine's files, and `verdict` already tells of a fit that failed to converge.
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    config = Config({"TagRemovePreprocessor": {"enabled": True, "remove_input_tags": ["hide"]}})
    text, made = MarkdownExporter(config).from_notebook_node(
        notebook, {"unique_key": name, "output_files_dir": "figures"}
    )
    (PAGES / "figures").mkdir(parents=True, exist_ok=True)
    for old in (PAGES / "figures").glob(f"{name}*"):
        old.unlink()
    for number, (file, picture) in enumerate(made["outputs"].items(), 1):
        (PAGES / "figures" / f"{name}-{number}.png").write_bytes(picture)
        text = text.replace(f"![png]({file})", f"![Figure {number}](figures/{name}-{number}.png)")
    text = re.sub(r"\n\s*\n", "\n\n", text).strip()
    (PAGES / f"{name}.md").write_text(f"{text}\n\n*Made by running `case_studies/{script.name}`.*\n", encoding="utf-8")
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", PAGES / f"{name}.md"], check=True)


for script in sorted(HERE.glob("[0-9]_*.py")):
    if any(word in script.stem for word in sys.argv[1:] or [""]):
        print(f"Running {script.name}", file=sys.stderr)
        render(script)
