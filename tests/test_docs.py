import re
import shlex
import tomllib
from pathlib import Path

import pytest

from latentzoo.cli import main
from latentzoo.models import registry

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


# The case studies' pages are made from scripts that .ci/run runs.
EXAMPLES = [page for page in PAGES if blocks(page, "python") and page.parent.name != "case-studies"]


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run_and_converge(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scope = {}
    exec("\n".join(blocks(page, "python")), scope)
    assert "fit" not in scope or scope["fit"].converged


def test_the_command_line_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = ROOT / "docs" / "cli.md"
    for line in blocks(page, "sh")[0].splitlines():
        assert main(shlex.split(line)[1:]) == 0
    assert registry.from_mapping(tomllib.loads(blocks(page, "toml")[0])).exposure == ["group"]


@pytest.mark.parametrize("name", registry.MODELS)
def test_each_models_page_names_its_priors(name):
    text = (ROOT / "docs" / "models" / f"{name}.md").read_text("utf-8")
    assert [prior for prior in registry.model_class(name).default_priors if f"`{prior}`" not in text] == []


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
