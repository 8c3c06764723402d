"""Helpers that start `tailrace run` and query its HTTP server."""

import json
import os
import re
import urllib.error
import urllib.request
from pathlib import Path

from harness import REPOSITORY_ROOT

# Ignores proxy environment variables.
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get_tool_path(name):
    return Path(os.environ["TAILRACE_TOOLS_PREFIX"], "bin", name)


def read_doc_example(page, language):
    """Returns the first code block in `language` on the documentation page `page`."""
    return re.search(
        rf"```{language}\n(.*?)```", (REPOSITORY_ROOT / "docs" / page).read_text(), re.S
    )[1]


def write_pipelines(directory, pipelines):
    (directory / "pipelines.yaml").write_text(json.dumps({"pipelines": pipelines}, indent=2))
    return directory / "pipelines.yaml"


class Service:
    """A tailrace process started with --listen."""

    def __init__(self, run):
        self.run = run
        run.wait_for_output("the dashboard is at")
        self.url = re.search(r"the dashboard is at (\S+)", run.output)[1]

    @classmethod
    def start_pipelines(cls, tailrace, pipelines):
        return cls(
            tailrace.start("run", write_pipelines(tailrace.directory, pipelines), "--listen=0")
        )

    def send_request(self, path, method="GET", **headers):
        request = urllib.request.Request(self.url + path, method=method, headers=headers)
        try:
            with _OPENER.open(request, timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def get_pipeline(self, name):
        return json.loads(self.send_request(f"api/pipeline?name={name}")[1])

    def wait_for(self, name, condition):
        """Waits until pipeline `name` satisfies `condition`, and returns that pipeline status."""
        seen = []

        def is_satisfied():
            seen[:] = [self.get_pipeline(name)]
            return condition(seen[0])

        self.run.wait_until(f"pipeline {name}", is_satisfied)
        return seen[0]
