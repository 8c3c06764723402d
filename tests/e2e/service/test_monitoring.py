"""The HTTP endpoints of --listen and their access control."""

import base64
import re

from harness.processes import run_command
from support.service_helpers import Service, read_doc_example, write_pipelines

SPECIAL_NAME = 'we"ird\\ <b>é'


def get_metrics(service):
    lines = service.send_request("metrics")[1].splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
    return {name.removeprefix("tailrace_"): float(value) for name, value in pairs}


def test_promtool_accepts_the_metrics_and_the_alerts(tailrace, source, postgres_target, tmp_path):
    table = '"' + SPECIAL_NAME.replace('"', '""') + '"'
    source.sql(f"create table {table} (id int primary key, v int)")
    postgres_target.sql(f"create table {table} (id int primary key, v int check (v < 100))")
    sync = {"source": source.url, "target": postgres_target.url, "on-error": "skip-row"}
    copy = {"command": "copy", "source": source.url, "target": "c.db", "mode": "replace"}
    service = Service.start_pipelines(
        tailrace, {"live": sync, "copy": {**copy, "schedule": "* * * * * *"}}
    )
    service.wait_for("live", lambda live: live["state"] == "following")
    source.sql(f"""begin; insert into {table} values (1, 0), (2, 500);
        update {table} set v = 1 where id = 1; update {table} set v = 2 where id = 1; commit""")
    live = service.wait_for("live", lambda live: live["rejected_rows"] and live["retained_bytes"])
    assert (live["health"], live["rejected_rows"][0]["key"]) == ("warning", "id=2")
    assert live["tables"][0]["fallbacks"] > 0
    service.wait_for("copy", lambda copy: any(run["result"] == "done" for run in copy["runs"]))

    run_command(["promtool", "check", "metrics"], stdin=service.send_request("metrics")[1])
    metrics = get_metrics(service)
    assert metrics['changes_total{pipeline="live"}'] == 4
    assert metrics[r'table_changes_total{pipeline="live",table="public.we\"ird\\ <b>é"}'] == 4
    assert metrics['rejected_rows{pipeline="live"}'] == 1
    assert metrics['pipeline_failing{pipeline="live"}'] == 0
    assert metrics['cycle_seconds_total{pipeline="live",phase="commit"}'] > 0
    assert metrics['runs_total{pipeline="copy",result="done"}'] >= 1

    alerts = read_doc_example("guide/monitoring.md", "yaml")
    (tmp_path / "alerts.yaml").write_text(alerts)
    run_command(["promtool", "check", "rules", tmp_path / "alerts.yaml"])
    assert set(re.findall(r"tailrace_(\w+)", alerts)) <= {name.split("{")[0] for name in metrics}


def test_sync_reports_failing_until_target_recovers(tailrace, source, start_server):
    server = start_server()
    target = server.database()
    source.sql("create table t (id int primary key)")
    service = Service(tailrace.start_sync(source, target, "--listen=0"))
    service.wait_for("default", lambda sync: sync["state"] == "following")
    server.stop()
    source.sql("insert into t values (1)")
    service.wait_for(
        "default", lambda sync: sync["state"] == "retrying" and sync["lag_seconds"] > 1
    )
    assert service.send_request("healthz") == (503, "failing: default\n")
    server.start()
    service.wait_for("default", lambda sync: (sync["health"], sync["changes"]) == ("healthy", 1))

    port = service.url.split(":")[-1].strip("/")
    second = tailrace.sync_once(source, target, "--listen", port, status=1)
    second.assert_output_contains(f"cannot listen on 127.0.0.1:{port}", "in use")
    assert service.send_request("", method="POST")[0] == 405
    assert service.send_request("api/pipelines", Host="rebound.example")[0] == 403
    assert service.send_request("api/pipeline?name=other")[0] == 404
    service.run.stop()


def test_lag_grows_when_target_is_blocked_but_not_when_idle(tailrace, source, postgres_target):
    source.sql("create table t (id int primary key)")
    service = Service(tailrace.start_sync(source, postgres_target, "--listen=0"))
    service.wait_for("default", lambda sync: sync["state"] == "following")
    with postgres_target.connect() as session, session.transaction():
        session.execute("lock table t")
        source.sql("insert into t values (1)")
        service.run.wait_until(
            "the lag", lambda: service.get_pipeline("default")["lag_seconds"] > 2, timeout=20
        )
    service.wait_for("default", lambda sync: sync["changes"] == 1 and sync["lag_seconds"] < 1)


def test_idle_feed_reports_state_from_startup(tailrace, tmp_path):
    (tmp_path / "feed.jsonl").write_text("no event\n")
    sync = "sync", "feed.jsonl", "t.db", "--on-error=skip-row"
    tailrace.run(*sync, "--once", status=3)
    service = Service(tailrace.start(*sync, "--listen=0"))
    service.run.wait_for_output("following")
    feed = service.get_pipeline("default")
    assert (feed["state"], feed["concern"]) == ("following", "1 row rejected")


def test_non_loopback_address_requires_token_and_explicit_scheme(tailrace, tmp_path):
    (tmp_path / "feed.jsonl").touch()
    (tmp_path / "token").write_text("open: sesame\n")
    dry_run = "sync", "feed.jsonl", "t.db", "--dry-run"  # Validates the address without binding it.
    for address in "0.0.0.0:0", "[::]:0":
        run = tailrace.run(*dry_run, f"--listen=http://{address}", status=2)
        run.assert_output_contains("needs a token", "--token-file")
        run = tailrace.run(*dry_run, f"--listen={address}", "--token-file=token", status=2)
        run.assert_output_contains("unencrypted", f"--listen http://{address}")
        tailrace.run(*dry_run, f"--listen=http://{address}", "--token-file=token")

    service = Service(
        tailrace.start("sync", "feed.jsonl", "t.db", "--listen=0", "--token-file=token")
    )
    basic = base64.b64encode(b"anyone:open: sesame").decode()
    for path in "", "dashboard.js", "api/pipelines", "metrics", "healthz":
        assert service.send_request(path)[0] == 401
        for invalid_header in "Bearer open", "Bearer ", "Basic !", "open: sesame":
            assert service.send_request(path, Authorization=invalid_header)[0] == 401
        for valid_header in "Bearer open: sesame", f"Basic {basic}":
            assert (
                service.send_request(path, Authorization=valid_header, Host="any.example")[0] == 200
            )


def test_password_from_a_file_is_used_and_never_shown(tailrace, start_server, tmp_path):
    server, password = start_server(), "h@nter/2 #?%"
    source = server.database()
    source.sql(f"create table t (id int); create role app superuser login password '{password}'")
    server.write_file("pg_hba.conf", "host all app all scram-sha-256\nhost all all all trust\n")
    server.stop()
    server.start()
    (tmp_path / "password").write_text(password + "\n")
    url = source.get_url_for_login("app:${file:password}")
    pipelines = {
        "good": {"command": "copy", "source": url, "target": "${DIRECTORY}/t.db"},
        "bad": {"source": url + "_gone", "target": "u.db"},
    }
    file = write_pipelines(tmp_path, pipelines)
    service = Service(tailrace.start("run", file, "--listen=0", env={"DIRECTORY": str(tmp_path)}))
    service.wait_for("good", lambda good: good["state"] == "finished")
    service.wait_for("bad", lambda bad: bad["health"] == "failing")
    paths = "api/pipelines", "api/pipeline?name=bad", "api/pipeline?name=good", "metrics"
    shown = "".join(service.send_request(path)[1] for path in paths)
    service.run.stop()
    assert "_gone" in shown
    assert not re.search(r"(@|%40)nter", shown + service.run.output)
