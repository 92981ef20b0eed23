"""The manual's commands, configuration and code work as written, and its links lead somewhere."""

import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from dataclasses import fields
from pathlib import Path

import pytest
import typer

import cuda_refactor
from cuda_refactor.cli.main import app
from cuda_refactor.project.config import CONFIG_NAME, Config, read_config

from .support import LAUNCHER, ROOT, SIZED

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
OTHER_PAGES = [ROOT / "CHANGELOG.md", *sorted(ROOT.glob("transforms/*/README.md"))]
COMMANDS = typer.main.get_command(app).commands
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def blocks(page, language):
    return re.findall(f"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def shell_lines(page):
    return [line for block in blocks(page, "sh") for line in block.replace("\\\n", " ").splitlines()]


def shell(project, line, **variables):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    env = {**os.environ, "PATH": path, "GIT_COMMITTER_NAME": "test", "GIT_COMMITTER_EMAIL": "t@example.invalid"}
    return subprocess.run(line, shell=True, cwd=project.folder, env=env | variables, capture_output=True, text=True)


@pytest.fixture
def sample(project):
    project.write("src/a.cu", SIZED + LAUNCHER)
    return project


@each_page
def test_commands_use_options_that_exist(page):
    for line in shell_lines(page):
        words = shlex.split(line, comments=True)
        if words[:1] == ["cuda-refactor"] and not words[1].startswith("-"):
            known = {name for each in COMMANDS[words[1]].params for name in (*each.opts, *each.secondary_opts)}
            own = words[2 : words.index("--") if "--" in words else None]
            used = {match[0] for word in own if (match := re.match(r"--[\w-]+|-\w", word))}
            assert used <= known, line


def test_every_command_option_and_key_is_documented():
    manual = " ".join(page.read_text() for page in PAGES)
    options = [each.opts for command in COMMANDS.values() for each in command.params if not each.hidden]
    options = [names for names in options if names[0].startswith("-")]
    assert [
        names for names in options if not any(name in manual or f"--no-{name[2:]}" in manual for name in names)
    ] == []
    assert [name for name in COMMANDS if f"`{name}" not in (ROOT / "docs/usage.md").read_text()] == []
    page = (ROOT / "docs/configuration.md").read_text()
    assert [each.name for each in fields(Config) if f"`{each.name.replace('_', '-')}`" not in page] == []


@pytest.mark.parametrize("page", PAGES + OTHER_PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


@each_page
def test_configurations_are_valid(project, page):
    for block in blocks(page, "toml"):
        if tomllib.loads(block).keys() & {"verify", "select", "ignore", "exclude"}:
            assert read_config(project.write(CONFIG_NAME, block)) != cuda_refactor.Settings()


def test_the_configuration_page_runs(sample):
    page = ROOT / "docs/configuration.md"
    sample.write(CONFIG_NAME, blocks(page, "toml")[0].replace("c++20", "c++17"))  # which has its prelude cached
    for line in shell_lines(page):
        done = shell(sample, line)
        assert (done.returncode, "1 shared-slice" in done.stderr) == (int(" check " in line), True), line


def test_the_migration_page_runs(sample):
    assert shell(sample, "git init -q && git add . && git commit -qm Start --author 'a <a@b.invalid>'").returncode == 0
    done = shell(sample, "set -e\n" + blocks(ROOT / "docs/migrating.md", "sh")[0])
    assert done.returncode == 0, done.stderr
    assert "scratch.take<int>(n)" in shell(sample, "git show HEAD:src/a.cu").stdout


def test_the_api_page_runs_and_covers_the_api(sample):
    page = ROOT / "docs/api.md"
    sample.write("example.py", blocks(page, "python")[0])
    done = subprocess.run([sys.executable, "example.py"], cwd=sample.folder, capture_output=True, text=True)
    assert done.stdout == "src/a.cu:2: safe: `v` can be a local array\n", done.stderr
    assert "int v[16];" in sample.read("src/a.cu")
    for name in cuda_refactor.__all__:
        assert getattr(cuda_refactor, name).__name__ == name
        assert re.search(f"`{name}[`(]", page.read_text())


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "cuda_refactor", "check", "--help"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in loaded
    assert not re.findall(r"clang|rich|jinja2|pygls|distributed|cuda_refactor\.(?:engine|analysis|verify)\b", loaded)


def test_a_rule_in_a_package_of_its_own(project):
    page = ROOT / "docs/writing-a-rule.md"
    for name, text in re.findall(r"^`([^`\n]+)`[^\n]*:\n\n```\w+\n(.*?)^```", page.read_text(), re.S | re.M):
        project.write(name, text)
    install, *commands = shell_lines(page)
    site = str(Path(project.folder, ".site"))
    done = shell(project, f"{install} --no-deps --no-build-isolation --target {shlex.quote(site)}")
    assert done.returncode == 0, done.stderr
    explained, diffed = (shell(project, line, PYTHONPATH=site) for line in commands)
    assert [explained.stdout, diffed.stdout] == blocks(page, "markdown") + blocks(page, "diff")
    assert "Declined: 1 repeated-barrier" in diffed.stderr


def with_rule(project, code, line, **variables):
    project.write("broken.py", code)
    project.write("my_rules-1.dist-info/METADATA", "Name: my-rules\nVersion: 1\n")
    project.write("my_rules-1.dist-info/entry_points.txt", "[cuda_refactor.transforms]\nmine = broken:RULE\n")
    return shell(project, line, PYTHONPATH=str(project.folder), **variables)


@pytest.mark.parametrize(
    ("code", "problem"), [("import nowhere", "does not load: ModuleNotFoundError"), ("RULE = 1", "must be a Rule")]
)
def test_a_broken_rule_is_named_with_its_package(project, code, problem):
    done = with_rule(project, code, "cuda-refactor explain", CUDA_REFACTOR_DEBUG="")
    assert done.returncode == 2
    assert re.fullmatch(f"error: the rule 'mine' .*{problem}.*uninstall the package my-rules.*\n", done.stderr)


def test_debugging_shows_the_line_of_the_rule(sample):
    code = "from cuda_refactor.findings.finding import Rule\nRULE = Rule('mine', '', lambda _, function: function.nope)"
    done = with_rule(sample, code, "cuda-refactor check src --select mine", CUDA_REFACTOR_DEBUG="1")
    assert 'broken.py", line 2' in done.stderr
