"""Executes the steps of a case. tests/cases/README.md describes each step."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from harness.assertions import CheckFailedError, assert_rows_equal
from harness.cases.case_file import Case, Step
from harness.cli_runner import Tailrace, TailraceProcess
from harness.clients.database import Database
from harness.clients.lake import Lake
from harness.clients.mysql import Mysql
from harness.clients.postgres import Postgres


@dataclass
class CaseRunner:
    tailrace: Tailrace
    source: Database
    target: Database
    lake: Lake
    external_data: Path | None = None

    def run(self, case: Case) -> None:
        for step in case.steps:
            try:
                self._run_step(replace(step, head=self._expand(step.head)))
            except CheckFailedError as failure:
                raise CheckFailedError(f"{case.path}:{step.line}: {failure}") from None

    def _expand(self, head: str) -> str:
        if "{data}" in head and not self.external_data:
            raise CheckFailedError(
                "the case needs external data: specify its directory with --data"
            )
        values = {
            "source": self.source.url,
            "target": self.target.url,
            "lake": self.lake.url,
            "dir": self.tailrace.directory,
            "data": self.external_data,
        }
        return re.sub(r"\{(source|target|lake|dir|data)\}", lambda name: str(values[name[1]]), head)

    def _run_step(self, step: Step) -> None:
        source, target = self.source, self.target
        match step.name:
            case "source":
                source.sql(_read_script(step))
            case "target":
                target.sql(_read_script(step))
            case "both":
                source.sql(_read_script(step))
                target.sql(_read_script(step))
            case "file":
                with (self.tailrace.directory / step.head.strip()).open(
                    "a", encoding="utf-8"
                ) as file:
                    file.write(step.body.rstrip("\n") + "\n")
            case "role":
                if not isinstance(target, Postgres):
                    raise CheckFailedError("@role needs a PostgreSQL target")
                self.target = target.create_restricted_role(step.head.strip())
            case "run":
                run = self.tailrace.run(*shlex.split(step.head), status=step.status)
                _assert_output(run, step.body)
            case "sync":
                options = shlex.split(step.head)
                run = self.tailrace.sync_once(source, target, *options, status=step.status)
                _assert_output(run, step.body)
            case "equal":
                if not isinstance(source, Postgres | Mysql):
                    raise CheckFailedError("@equal needs a server as the source")
                source.assert_tables_equal(target, *shlex.split(step.head))
            case "same":
                assert_rows_equal(step.head, target.sql(step.head), source.sql(step.head))
            case "rows":
                assert_rows_equal(step.head, target.sql(step.head), _parse_expected_rows(step))
            case "source_rows":
                assert_rows_equal(step.head, source.sql(step.head), _parse_expected_rows(step))
            case "files":
                assert_rows_equal(step.head, self.lake.files(step.head), _parse_expected_rows(step))
            case "tidy":
                self.lake.assert_files_match_manifests()
            case _:
                raise CheckFailedError(f"unknown step @{step.name}")


def _read_script(step: Step) -> str:
    return Path(step.head).read_text(encoding="utf-8") if step.head else step.body


def _parse_expected_rows(step: Step) -> list[str]:
    return step.body.strip("\n").splitlines()


def _assert_output(run: TailraceProcess, lines: str) -> None:
    for phrase in filter(None, lines.splitlines()):
        if phrase.startswith("!"):
            run.assert_output_excludes(phrase[1:])
        else:
            run.assert_output_contains(phrase)
