"""Runs spark-submit on one core, on the loopback interface only."""

from collections.abc import Mapping
from pathlib import Path

from harness import REPOSITORY_ROOT
from harness.clients.database import HOST
from harness.processes import Argument, run_command
from harness.servers.host_resources import get_environment_prefix

PACKAGE = REPOSITORY_ROOT / "python"

_SETTINGS = {
    "spark.master": "local[1]",
    "spark.ui.enabled": "false",
    "spark.driver.host": HOST,
    "spark.driver.bindAddress": HOST,
    "spark.log.level": "ERROR",
    "spark.sql.shuffle.partitions": "1",
    # With so few rows, planning and code generation dominate the run time.
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms512m",
}


def run_spark_submit(directory: Path, settings: Mapping[str, str], *arguments: Argument) -> str:
    """Runs a script that must succeed, and returns its stdout. Spark works in `directory`."""
    prefix = get_environment_prefix("SPARK")
    (home,) = prefix.resolve().glob("lib/python3.??/site-packages/pyspark")
    env = {
        "SPARK_HOME": str(home),
        "SPARK_CONF_DIR": str(directory),
        "SPARK_LOCAL_DIRS": str(directory),
        "SPARK_LOCAL_IP": HOST,
        "JAVA_HOME": f"{prefix}/lib/jvm",
        "PYSPARK_PYTHON": f"{prefix}/bin/python",
        "PYTHONPATH": str(PACKAGE),
        "LC_ALL": "C.UTF-8",
    }
    options = [f"--conf={name}={value}" for name, value in {**_SETTINGS, **settings}.items()]
    return run_command([home / "bin/spark-submit", *options, *arguments], env=env, timeout=600)
