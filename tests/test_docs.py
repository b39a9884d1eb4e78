import inspect
import re
import shlex
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

import lesionary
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


def commands_in(text):
    lines = re.findall(r"^ *(?:exec )?lesionary ((?:.*\\\n)*.*)", text, re.MULTILINE)
    return [
        shlex.split(line.replace("\\\n", " "), comments=True)
        for line in lines
        if not line.endswith(".") and "`" not in line
    ]


@pytest.mark.parametrize("page", [page for page in PAGES if commands_in(PAGES[page])], ids=lambda path: path.name)
def test_every_command_in_the_docs_reaches_its_verb_with_arguments_that_it_takes(page, monkeypatch):
    class Reached(Exception):
        pass

    def stand_in(verb):
        def check_arguments(**arguments):
            inspect.signature(verb).bind(**arguments)
            if "task" in arguments:
                task = task_named(arguments["task"])
                for name in filter(None, arguments.get("methods", [arguments.get("method")])):
                    assert name.split(":")[0] in task.recipes
            raise Reached

        return check_arguments

    for name in lesionary.__all__:
        if inspect.isfunction(verb := getattr(lesionary, name)):
            monkeypatch.setitem(vars(lesionary), name, stand_in(verb))
    for arguments in commands_in(PAGES[page]):
        assert isinstance(CliRunner().invoke(app, arguments).exception, Reached), arguments


def test_the_readmes_commands_run_on_a_table_like_the_one_it_describes(diagnosed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    diagnosed[["case_id", "patient_id", "image", "mask", "label"]].head(24).to_csv("cohort.csv", index=False)
    diagnosed[["image", "mask"]].tail(2).to_csv("new.csv", index=False)
    quickly = {"train": ["--set", "encoder=none", "--set", "trees=5", "--repeats", "1"]}
    for arguments in commands_in(PAGES[ROOT / "README.md"].split("## On your own data")[1]):
        result = CliRunner().invoke(app, [*arguments, *quickly.get(arguments[0], ()), "--workers", "1"])
        assert result.exit_code == 0, result.output
    assert len(lesionary.open_run("predicted").predictions) == 2


def test_every_known_pitfall_has_a_test(shared_data):
    pitfalls = {
        one.lower()
        for one in re.findall(r"^\| \*\*(\w+)\*\*", (shared_data.parent / "pitfalls.md").read_text(), re.MULTILINE)
    }
    names = " ".join(
        re.findall(r"def (test_\w+)", "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py")))
    )
    assert pitfalls and pitfalls - set(re.split("[_ ]", names)) == set()
