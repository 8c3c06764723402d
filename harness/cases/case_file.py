"""Reads .case files. tests/cases/README.md gives the format."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness.assertions import CheckFailedError

_STEP = re.compile(r"^@(\w+)(?:\((\d+)\))? *(.*)\n?", re.MULTILINE)
_DECLARATIONS = ("each", "every", "engines", "lake", "needs")
_ROW_CHECKS = ("equal", "same", "rows", "source_rows", "files")


@dataclass(frozen=True)
class Step:
    line: int
    name: str
    status: int
    head: str
    body: str


@dataclass(frozen=True)
class Case:
    """A case file with one value chosen for each of its `@each` lines."""

    path: Path
    choices: tuple[str, ...]
    source_engine: str
    target_engine: str
    oldest_postgres: int
    store: str
    steps: tuple[Step, ...]


def find_cases(path: Path) -> Iterator[Case]:
    """Yields every variant of the case file `path`, or of all case files in that directory."""
    for file in sorted(path.rglob("*.case")) if path.is_dir() else [path]:
        text = file.read_text(encoding="utf-8")
        each = [step.head.split() for step in _parse_steps(text) if step.name == "each"]
        for choices in itertools.product(*(values for _, *values in each)):
            variant = text
            for (name, *_), value in zip(each, choices, strict=True):
                variant = variant.replace(f"{{{name}}}", value)
            yield _build_case(file, choices, list(_parse_steps(variant)))


def _parse_steps(text: str) -> Iterator[Step]:
    for match, next_match in itertools.pairwise([*_STEP.finditer(text), None]):
        assert match
        yield Step(
            line=text.count("\n", 0, match.start()) + 1,
            name=match[1],
            status=int(match[2] or 0),
            head=match[3],
            body=text[match.end() : next_match.start() if next_match else None],
        )


def _build_case(path: Path, choices: tuple[str, ...], steps: list[Step]) -> Case:
    if not any(step.name in _ROW_CHECKS for step in steps):
        raise CheckFailedError(f"{path}: the case checks no rows")
    heads = {step.name: step.head.strip() for step in steps}
    engines = re.fullmatch(r"(\w+) +(\w+)", heads.get("engines", ""))
    if not engines:
        raise CheckFailedError(f"{path}: the case must declare `@engines SOURCE TARGET`")
    needs = re.fullmatch(r"postgres +(\d+)", heads.get("needs", "postgres 0"))
    if not needs:
        raise CheckFailedError(f"{path}: @needs takes a version, as in `@needs postgres 14`")
    actions = [step for step in steps if step.name not in _DECLARATIONS]
    for name, *values in (step.head.split() for step in steps if step.name == "every"):
        actions = [each for step in actions for each in _expand_step(step, f"{{{name}}}", values)]
    store = heads.get("lake", "folder")
    return Case(path, choices, engines[1], engines[2], int(needs[1]), store, tuple(actions))


def _expand_step(step: Step, placeholder: str, values: list[str]) -> list[Step]:
    def substitute(parts: list[str]) -> list[str]:
        return [
            part.replace(placeholder, value)
            for part in parts
            for value in (values if placeholder in part else values[:1])
        ]

    if step.name in ("run", "sync"):
        words, lines = substitute(step.head.split(" ")), substitute(step.body.split("\n"))
        return [replace(step, head=" ".join(words), body="\n".join(lines))]
    if placeholder in step.head:
        return [
            replace(
                step,
                head=step.head.replace(placeholder, value),
                body=step.body.replace(placeholder, value),
            )
            for value in values
        ]
    return [replace(step, body=";\n".join(substitute([step.body])))]
