"""What stands between a command and its store. Each is named, and none shows the password."""

import signal
import sys
from urllib.parse import quote

import pytest

import melra
from melra.errors import MelraError
from melra.log.postgres.address import Address
from tests.engine.harness import DONE, finish
from tests.support.documents import command, definition, effect, node
from tests.support.machine import until
from tests.support.postgres import PASSWORD, free_port

SECRET = "hunter2-not-to-be-shown"


def refusal(machine, *, by_worker=True):
    """The error of each way in, which must be the same."""
    path = machine.save(definition(node("a", effect("a"))))
    ways = [("workflow", "run", path, "--yes")] + [("worker",)] * by_worker
    said = {machine.error(*args) for args in ways}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MELRA_PAYLOAD_KEY", machine.env.get("MELRA_PAYLOAD_KEY", ""))
        with pytest.raises(MelraError) as raised:
            machine.open_engine()
    everything = f"{said} {raised.value} {machine.call('doctor').stdout}"
    assert SECRET not in everything
    assert PASSWORD not in everything
    assert {each.split(": ")[1] for each in said} == {raised.value.code}
    assert machine.ledger == []
    return raised.value


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"port": free_port}, "database_unreachable"),
        ({"password": SECRET}, "database_login_refused"),
        ({"user": "nobody", "password": SECRET}, "database_login_refused"),
        ({"database": "missing"}, "database_not_found"),
        ({"password": f"p@ss/{SECRET}"}, "database_url_invalid"),
        ({"password": f"{SECRET}%zz"}, "database_url_invalid"),
    ],
)
def test_a_server_that_cannot_be_used(machine, database, change, code):
    change = {name: value() if callable(value) else value for name, value in change.items()}
    machine.env["MELRA_DATABASE_URL"] = database.url(**change)

    assert refusal(machine, by_worker=code != "database_unreachable").code == code


@pytest.mark.parametrize(
    "option",
    [
        "sslmode=sometimes",
        "sslmode=require",
        "port=many",
        "port=99999",
        "port=1,2",
        "hostaddr=here",
        "connect_timeout=soon",
        "keepalives_idle=soon",
        "target_session_attrs=best",
        "service=unheard-of",
        "options=-cunheard_of%3D1",
        "options=-cwork_mem%3Dplenty",
        "options=nonsense",
    ],
)
def test_an_option_that_no_wait_would_mend(machine, option):
    machine.env["MELRA_DATABASE_URL"] += f"&{option}"

    assert machine.code("status") == "database_url_invalid"


def test_a_worker_waits_for_a_server_that_is_down_and_says_so_once(machine, other):
    other.answer(run_id := machine.asking(node("a", effect("a"), "go")))
    machine.proxy.block()
    worker = machine.spawn("worker")

    until(lambda: machine.proxy.refusals >= 3 or worker.poll())
    machine.proxy.unblock()

    assert "waiting for the database" in worker.stderr.readline()
    assert "working on" in worker.stderr.readline()
    machine.reaches(run_id)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_worker_that_waits_for_its_server_can_be_stopped(machine, database, how):
    machine.env["MELRA_DATABASE_URL"] = database.url(port=free_port())
    worker = machine.spawn("worker")
    assert "waiting for the database" in worker.stderr.readline()

    worker.send_signal(how)

    assert finish(worker)[:2] == (0, {"stopped": True, "drives": 0})


@pytest.mark.parametrize(
    "scheme", ["postgres", "postgresql+psycopg", "postgresql+psycopg2", "postgresql+asyncpg"]
)
def test_a_url_may_name_a_driver(machine, database, cluster, scheme):
    def spelled(url):
        return url.replace("postgresql", scheme, 1)

    machine.env["MELRA_DATABASE_URL"] = spelled(database.url())
    run_id = machine.plan(node("a", effect("a")))
    target = spelled(cluster.new_database().url())
    machine.melra("log", "copy", "--to", target)

    with melra.Engine(machine.home, database_url=target) as engine:
        assert [run.id for run in engine.runs()] == [run_id]


@pytest.mark.parametrize(
    "url",
    [
        f"mysql://me:{SECRET}@127.0.0.1/db",
        f"mysql+postgresql://me:{SECRET}@127.0.0.1/db",
        f"host=127.0.0.1 password={SECRET}",
        f"postgresql://me:{SECRET}@127.0.0.1:1/db?schema=No-Good",
        f"postgresql://me:{SECRET}@127.0.0.1:1/db?nonsense={SECRET}",
        f"postgresql://127.0.0.1:1?password=a@{SECRET}",
    ],
)
def test_a_url_that_is_not_one(machine, url):
    machine.env["MELRA_DATABASE_URL"] = url

    assert refusal(machine).code == "database_url_invalid"


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        (f"postgres://me:{SECRET}@db:5433/work", "postgresql://db:5433/work"),
        (f"postgresql://me:a:b#{SECRET}@db/work", "postgresql://db/work"),
        (f"postgresql://db/work?password={SECRET}&schema=a", "postgresql://db/work?schema=a"),
        (f"postgresql:///work?host=/run&sslpassword={SECRET}", "postgresql:///work?host=/run"),
    ],
)
def test_an_address_shows_where_and_never_who(url, shown):
    address = Address.parse(url)

    assert str(address) == shown
    assert SECRET not in repr(address)


def test_a_new_store_needs_a_key_and_is_not_made_without_one(machine, database):
    (machine.home / "payload.key").unlink()

    assert "openssl rand" in refusal(machine).message
    assert database.sql("SELECT FROM pg_namespace WHERE nspname = ?", database.schema) == []


def test_a_missing_or_different_key(machine, other):
    other.plan(node("a", effect("a")))

    (machine.home / "payload.key").unlink()
    assert refusal(machine).code == "payload_key_missing"
    machine.env["MELRA_PAYLOAD_KEY"] = "B" * 43
    assert refusal(machine).code == "payload_key_mismatch"


def test_a_newer_format_stops_even_an_engine_that_is_open(machine):
    with machine.engine() as engine:
        run = engine.plan(definition(node("a", effect("a"))))
        machine.sql("UPDATE melra_store SET format = 1000")

        with pytest.raises(MelraError, match=r"store_too_new.*format 1000"):
            engine.resume(run.id)

    assert refusal(machine).code == "store_too_new"


def test_another_programs_schema_is_left_alone(machine, database):
    database.sql(f"CREATE SCHEMA {database.schema}; CREATE TABLE events (theirs int)")

    assert refusal(machine).code == "store_foreign"
    assert database.sql("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema") == [
        (1,)
    ]


def test_a_plain_role_needs_only_a_schema_of_its_own(machine, database):
    role, password = f"role_of_{database.schema}", f"p@ss/{SECRET}"
    database.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{password}'")
    machine.env["MELRA_DATABASE_URL"] = database.url(user=role, password=quote(password, safe=""))

    assert f"CREATE SCHEMA {database.schema} AUTHORIZATION" in refusal(machine).message

    database.sql(f"CREATE SCHEMA {database.schema} AUTHORIZATION {role}")
    assert machine.run(node("a", effect("a")))["status"] == DONE


def test_a_database_that_cannot_hold_every_name(machine, database):
    database.sql(f"CREATE DATABASE {database.schema} ENCODING LATIN1 TEMPLATE template0")
    machine.env["MELRA_DATABASE_URL"] = database.url(database=database.schema)

    assert refusal(machine).code == "database_unsupported"


def test_without_the_extra_it_says_what_to_install(machine, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)

    assert "[postgres]" in machine.error("status")


def test_looking_makes_no_store(machine, database):
    assert machine.melra("workflow", "list")["workflows"] == []
    assert database.sql("SELECT FROM pg_namespace WHERE nspname = ?", database.schema) == []


def test_hosts_that_start_together_make_one_store(fleet):
    starting = [fleet.host().spawn("worker") for _ in range(4)]

    assert ["working on" in each.stderr.readline() for each in starting] == [True] * 4
    assert fleet.database.sql("SELECT sequence FROM events WHERE stream = ?", "") == [(1,)]


def test_commands_and_output_never_see_the_url(machine):
    dump = command("python3", "-S", "-c", "import os; print(os.environ)")
    run = machine.run(node("a", dump))

    assert "PATH" in (seen := str(machine.answers()))
    assert run["status"] == DONE
    assert PASSWORD not in seen
    assert not (machine.home / "melra.sqlite").exists()


def test_the_doctor_objects_to_a_server_that_does_not_sync(machine):
    checks = {each["name"]: each for each in machine.melra("doctor", exit=2)["checks"]}

    assert "fsync is off" in checks["postgres"]["detail"]
