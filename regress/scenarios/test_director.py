"""nova-director as a daemon: its start, its children, its two databases, and its backups."""

import concurrent.futures
import contextlib
import http.client
import itertools
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest

from harness import BUILD, PATIENCE, process, wait_for
from harness.director import Client, Refused
from harness.node import ROOT
from harness.postgres import PROGRAMS, Postgres

ROLES = ("signer", "server", "controller")
UNREACHABLE = (OSError, http.client.HTTPException, Refused)


def pair(name):
    """Two objects in one change."""
    return [{"kind": "ConfigMap", "metadata": {"name": f"{name}-{half}"}, "data": {"of": name}}
            for half in "ab"]


def write(client, name):
    return client.apply(pair(name), "default/default")


def stored(client):
    """The names of the changes, none of which may be there by half."""
    names = [each["data"]["of"] for each in client.list("ConfigMap", "default/default")]
    assert all(names.count(name) == 2 for name in names), names
    return set(names)


def works(client, name):
    """Through the server and a controller, as soon as there are both."""
    def attempt():
        with contextlib.suppress(*UNREACHABLE):
            return client.wait_task(write(client, name))
    return wait_for(attempt, "the director to take a change")


def elected(*directors):
    return wait_for(lambda: next((each for each in directors if "elected" in each.log()), None))


def copy_programs(folder):
    subprocess.run(["cp", "--parents", "-t", folder, "sbin/nova-director",
                    *(f"libexec/nova/nova-director-{role}" for role in ROLES)],
                   cwd=BUILD, check=True)
    return folder / "sbin/nova-director"


def test_the_stores_unit_tests_pass_on_postgres(postgres):
    result = subprocess.run(
        [BUILD / "unit/test_director_store"], capture_output=True, text=True, timeout=4 * PATIENCE,
        env={**os.environ, "NOVA_TEST_DATABASE": postgres.database()})
    assert result.returncode == 0, result.stdout + result.stderr


def test_a_first_start_writes_what_a_restart_keeps(make_director, database):
    director = make_director(database=database)
    operator, root = director.operator, director.ca_file.read_text()
    modes = {path.name: path.stat().st_mode & 0o777
             for path in (director.state_dir, *director.state_dir.iterdir())}
    assert (modes.pop("state"), modes.pop("ca.crt"), set(modes.values())) == (0o700, 0o644, {0o600})
    assert ("seal.key" in modes) == ("are not sealed" not in director.log()) == (database is None)
    works(operator, "before")

    director.token_file.unlink()
    assert director.stop() == 0
    director.start()
    assert director.ca_file.read_text() == root and not director.token_file.exists()
    assert stored(operator) == {"before"}
    assert stored(Client(director, director.command("token").stdout.strip())) == {"before"}
    assert operator.token not in director.log()


def test_each_child_is_jailed_holds_only_its_own_and_is_replaced(make_director, database):
    director = make_director(database=database)
    for role in ROLES:
        pid, = director.children(role)
        status = process.status(pid)
        assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapPrm"], 16)) == ("2", "1", 0)
        assert ("TCP" in process.socket_protocols(pid)) == (role == "server")
        files = {os.path.basename(each) for each in process.descriptors(pid).values()
                 if each.startswith(str(director.state_dir))}
        assert files == (set() if database or role == "signer" else
                         {"director.db", "director.db-wal", "director.db-shm"})

    for role in reversed(ROLES):
        director.restart_child(role)
        works(director.operator, role)
    wait_for(lambda: len(process.children(director.process.pid)) == len(ROLES))


def test_a_child_reaches_the_database_and_nothing_beside_it(make_director):
    director = make_director(start=False)
    program = copy_programs(director.folder)
    shutil.copy(BUILD / "jail/director", director.folder / "libexec/nova/nova-director-controller")
    director.start(executable=program)
    assert dict(re.findall(r"probe (\S+) (\S+)", director.log())) == {
        "query": "done", "read-seal": "EACCES", "read-token": "EACCES",
        **dict.fromkeys(("write-root", "chmod", "unlink", "socket", "exec", "signal"), "killed")}


def test_it_runs_as_an_ordinary_user(make_director):
    director = make_director(start=False)
    # The build may lie where only root can enter.
    options = {"executable": copy_programs(director.folder), "user": 65534, "group": 65534,
               "extra_groups": [], "cwd": "/"}
    director.configure(state_dir=director.state_dir / "deeper")
    assert director.start(wait=False, **options).stop(None) == 1
    assert f"cannot make {director.state_dir}: Permission denied" in director.log()

    director.configure(state_dir=director.state_dir)
    os.chown(director.folder, 65534, 65534)
    director.start(**options)
    works(director.operator, "unprivileged")
    # The files of /proc pass to root when a process is not dumpable.
    assert {os.stat(f"/proc/{pid}/mem").st_uid
            for pid in (director.process.pid, *process.children(director.process.pid))} == {0}


def test_a_reload_takes_all_of_a_good_file_and_none_of_a_bad_one(make_director):
    director = make_director()
    large = "{ viewer { subject } }" + " " * 2000
    assert not director.reload(server={"request_bytes": 1024}, trust_domain="other")
    assert "trust_domain changes only at a restart" in director.log()
    assert not director.reload(trust_domain=None, sever={})
    assert 'unknown key "sever" (did you mean "server"?)' in director.log()
    assert director.operator.post(large)[0] == 200

    assert director.reload(sever=None)
    wait_for(lambda: director.operator.post(large)[0] == 413, "the new limit")
    director.restart_child("server")
    assert director.operator.post(large)[0] == 413


def test_what_stops_a_start_is_named(make_director):
    def refusal(director):
        result = director.command(check=False)
        assert result.returncode == 1
        return result.stderr

    first = make_director()
    assert "cannot listen on" in refusal(make_director(start=False, listen=first.config["listen"]))
    assert "another nova-director" in refusal(make_director(start=False, state_dir=first.state_dir))
    for url in ("postgresql://nova:hunter2@127.0.0.1:1/nova", "postgresql://nova:hunter2%zz@/nova"):
        fault = refusal(make_director(start=False, database=url))
        assert "cannot open the database" in fault and "hunter2" not in fault
    assert first.stop() == 0

    seal = first.state_dir / "seal.key"
    seal.rename(first.folder / "elsewhere")
    assert "has no seal.key" in refusal(first) and not seal.exists()
    seal.write_bytes((first.folder / "elsewhere").read_bytes().replace(b"\n", b" \r\n"))
    seal.chmod(0o644)
    assert "chmod 600" in refusal(first)
    seal.chmod(0o600)
    assert first.start().stop() == 0
    first.sql("INSERT INTO migrations VALUES (999, 0)")
    assert "of a later release" in refusal(first)
    first.sql("DELETE FROM migrations WHERE number = 999")
    first.sql("DELETE FROM facts")
    first.sql("DELETE FROM objects")
    assert "is not this database's root" in refusal(first)
    (first.state_dir / "director.db").unlink()
    assert "restore a backup" in refusal(first)


def test_a_start_waits_for_the_port_that_a_killed_directors_server_still_holds(make_director):
    director = make_director(start=False)
    with director.inside(), socket.create_server((director.address, director.port)):
        director.start("-v", wait=False).wait_log("waiting for the port")
    director.wait_ready()


def test_a_database_that_cannot_serve_is_refused_at_the_start(make_director, postgres):
    postgres.sql(postgres.url(), "CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0"
                 " LOCALE_PROVIDER libc STRATEGY file_copy")
    for url, cause in ((postgres.url("latin"), "UTF8"),
                       (postgres.url("none").replace("host=", "host=/none,"), '"none" does not')):
        result = make_director(start=False, database=url).command(check=False)
        assert result.returncode == 1 and cause in result.stderr


def test_signals_take_a_channel_that_only_the_tables_name(make_director, postgres):
    """Consoles cross by NOTIFY, for which PostgreSQL asks no privilege."""
    def channel():
        director = make_director(database=postgres.database())
        (name,), = director.sql("SELECT encode(value, 'escape') FROM facts WHERE name = 'channel'")
        with director.inside():
            heard = subprocess.run(
                [PROGRAMS / "psql", "-X", director.config["database"]],
                input=f"LISTEN {name};\n\\! {BUILD}/sbin/novactl org create acme\nSELECT;\n",
                env=director.operator.environment(), capture_output=True, text=True, check=True,
                timeout=PATIENCE).stdout
        assert f'notification "{name}"' in heard
        return name
    assert channel() != channel()


def test_the_manual_names_every_setting():
    keys = re.findall(r"^[A-Z]+\((\w+), (\w+),",
                      (ROOT / "conf/director/child/settings.h").read_text(), re.MULTILINE)
    named = re.findall(r"^\.It (?:Ic )?(\w+)\.(\w+) ",
                       (ROOT / "man/nova-director.yaml.5").read_text(), re.MULTILINE)
    assert keys and set(keys) == set(named)


def test_a_check_creates_nothing(make_director):
    director = make_director(start=False)
    director.command("-n")
    assert director.command("token", check=False).returncode == 1
    assert director.command("backup", check=False).returncode == 2
    assert director.command("--version").stdout.startswith("nova-director ")
    director.configure(names=["a b"])
    result = director.command("-n", check=False)
    assert result.returncode == 1 and result.stderr.startswith(f"{director.config_file}:4:3: ")
    assert not director.state_dir.exists()


def test_a_director_killed_in_mid_write_loses_no_acknowledged_change(make_director, database):
    director = make_director(database=database, server={"rate": 100000})
    operator, numbers, acknowledged = director.operator, itertools.count(), set()

    def write_until_it_dies():
        with contextlib.suppress(OSError, http.client.HTTPException):
            for number in itertools.islice(numbers, 1000):
                write(operator, f"n{number}")
                acknowledged.add(f"n{number}")

    for _ in range(3):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            enough = len(acknowledged) + 8
            writers = [pool.submit(write_until_it_dies) for _ in range(4)]
            wait_for(lambda: len(acknowledged) >= enough or any(each.done() for each in writers))
            director.stop(signal.SIGKILL)
        assert [each.result() for each in writers] == [None] * 4 and len(acknowledged) >= enough
        director.start()
        assert stored(operator) >= acknowledged


def test_two_directors_found_one_fleet_and_outlive_a_hung_one(make_director, postgres):
    url = postgres.database()
    both = [make_director(start=False, database=url, timeouts={"database": "3s"}) for _ in "ab"]
    for each in both:
        each.start(wait=False)
    assert len({each.wait_ready().ca_file.read_text() for each in both}) == 1
    leader = elected(*both)
    other, = set(both) - {leader}
    works(leader.operator, "shared")
    assert stored(Client(other, leader.operator.token)) == {"shared"}
    assert "elected" not in other.log()

    with process.stopped(*leader.children("controller")):
        elected(other)
        works(leader.operator, "meanwhile")
    leader.wait_log("the new controller is ready")
    assert leader.log().count("elected") == 1
    other.stop(signal.SIGKILL)
    leader.wait_log("elected", 2)
    works(leader.operator, "after")


def health(director):
    with contextlib.closing(director.connect()) as connection:
        connection.request("GET", "/healthz")
        return connection.getresponse().status


def test_it_says_unavailable_while_postgres_is_down_and_then_recovers(make_director, public_ca):
    with Postgres(public_ca.issue("127.0.0.1"), listen_addresses="127.0.0.1") as postgres:
        director = make_director(database="postgresql://postgres@127.0.0.1/postgres"
                                 f"?sslmode=verify-full&sslrootcert={public_ca.file}")
        works(director.operator, "before")
        postgres.stop()
        director.wait_log("server: warning: waiting for the database")
        with pytest.raises(Refused) as refusal:
            write(director.operator, "during")
        assert refusal.value.code == "UNAVAILABLE"
        assert health(director) == 503

        postgres.start()
        works(director.operator, "after")
        assert health(director) == 200
        assert stored(director.operator) == {"before", "after"}
        postgres.stop()
        director.wait_log("server: warning: waiting for the database", 2)
        assert director.stop() == 0


def test_a_backup_moves_a_fleet_to_postgres_and_back(make_director, postgres, tmp_path):
    first = source = make_director()
    token = first.operator.token
    for number, url in enumerate((postgres.database(), None)):
        works(Client(source, token), f"n{number}")
        documents = source.operator.list("ConfigMap")
        backup = tmp_path / f"backup-{number}"
        source.command("backup", backup)
        assert backup.stat().st_mode & 0o777 == 0o600 and b"PRIVATE KEY" not in backup.read_bytes()
        assert "replaces no file" in source.command("backup", backup, check=False).stderr

        source = make_director(start=False, database=url, seal=first.state_dir / "seal.key")
        source.command("restore", backup)
        assert "not empty" in source.command("restore", backup, check=False).stderr
        assert source.start().ca_file.read_text() == first.ca_file.read_text()
        assert Client(source, token).list("ConfigMap") == documents and len(documents) > 0
    assert sorted(os.listdir(tmp_path)) == ["backup-0", "backup-1"]

    empty = make_director(start=False)
    for contents in (backup.read_bytes()[:-8192], b"not a database\n" * 100, b""):
        backup.write_bytes(contents)
        result = empty.command("restore", backup, check=False)
        assert result.returncode == 1 and str(backup) in result.stderr
    empty.command("restore", tmp_path / "backup-0")
