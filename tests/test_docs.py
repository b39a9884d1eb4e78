import re
from pathlib import Path

import pytest
import typer

from lesionary.cli.commands import app
from lesionary.tasks.register import TASKS, task_named

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}


def options_of(command):
    own = {name for parameter in command.params for name in parameter.opts}
    return own.union(*map(options_of, getattr(command, "commands", {}).values()))


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere_and_options_exist(page):
    assert [link for link in re.findall(r"\]\(([^)#]+)", PAGES[page]) if not (page.parent / link).exists()] == []
    of_other_programs = {"--help", "--only", "--data", "--constraint", "--host", "--nworkers", "--nthreads"}
    of_other_programs |= {"--cpus-per-task", "--mem", "--time", "--signal"}
    assert (
        set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", PAGES[page]))
        <= options_of(typer.main.get_command(app)) | of_other_programs
    )


def test_every_method_and_setting_is_documented():
    recipes = [pair for task in map(task_named, TASKS) for pair in task.recipes.items()]
    names = {name for method, recipe in recipes for name in (method, *recipe.setting_names())}
    assert {name for name in names if f"`{name}`" not in "".join(PAGES.values())} == set()


def test_the_api_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", PAGES[ROOT / "docs/python-api.md"], re.DOTALL)[1], {})
    assert "new-phantom-001-1" in capsys.readouterr().out
