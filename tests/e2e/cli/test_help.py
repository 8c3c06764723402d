"""The version output, help text and shell completions."""

import re
import tomllib

from harness import REPOSITORY_ROOT
from harness.processes import run_command
from support.service_helpers import get_tool_path


def test_version_matches_python_package(tailrace):
    version = tomllib.loads((REPOSITORY_ROOT / "python/pyproject.toml").read_text())["project"][
        "version"
    ]
    assert tailrace.run("--version").stdout == f"tailrace {version}\n"


def test_help_ends_with_examples_that_use_valid_options(tailrace):
    commands = re.findall(r"^  ([a-z]+)  ", tailrace.run("--help").stdout, re.M)
    assert {"sync", "run", "completion"} < set(commands)
    for command in commands:
        options, examples = tailrace.run(command, "--help").stdout.split("Examples:\n")
        assert all(f"tailrace {command}" in line for line in examples.strip().splitlines())
        assert all(flag in options for flag in re.findall(r"--[\w-]+", examples))


def test_shells_complete_commands_options_and_choices(tailrace, tmp_path):
    for shell in "bash", "zsh", "fish":
        (tmp_path / shell).write_text(tailrace.run("completion", shell).stdout)
    bash = """source "$0"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _tailrace; echo "${COMPREPLY[@]}" """
    # zsh runs completions only in a terminal.
    zsh = """zmodload zsh/zpty; zpty shell "$2" -f
        zpty -w shell "autoload compinit; compinit -uD; source $0"
        zpty -w shell 'tailrace() { print -r "got:$@[-1]:" }'; zpty -w shell "$1"$'\\t'
        zpty -r shell seen '*got:[a-z-]*:*'; print -r $seen"""
    home = {"HOME": str(tmp_path), "PATH": f"{tailrace.binary.parent}:/usr/bin:/bin"}
    for command_line, word in (
        ("tailrace ver", "verify"),
        ("tailrace copy --isol", "--isolation"),
        ("tailrace sync --strategy gr", "grouped"),
    ):
        assert run_command(["bash", "-c", bash, tmp_path / "bash", command_line]).split() == [word]
        fish = "source $argv[1]; complete -C $argv[2]"
        assert (
            run_command(
                [get_tool_path("fish"), "-c", fish, tmp_path / "fish", command_line], env=home
            ).split()[0]
            == word
        )
        command = [
            get_tool_path("zsh"),
            "-fc",
            zsh,
            tmp_path / "zsh",
            command_line,
            get_tool_path("zsh"),
        ]
        assert f"got:{word}" in run_command(command, env=home, timeout=30)
