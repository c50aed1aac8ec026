"""What the kernel refuses and tells, given a plan. The test plays the engine and the observer."""

import ast
import errno
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile

import pytest

from harness import wait_for
from harness.kernel import Cgroup
from monitor import number
from monitor.bpf import (ALLOW, CLOSED, CUT, DENIED, DENY, EXEC, EXPECT, FILES, OPEN, REPORT,
                         WATCHED, Helper, Ring)

POD, OTHER, KEEPER = 7, 8, 9
EPERM = errno.EPERM


@pytest.fixture
def network():
    """Nothing here has a socket with an address."""


@pytest.fixture(scope="module")
def run_dir():
    with tempfile.TemporaryDirectory() as folder:
        yield pathlib.Path(folder)


@pytest.fixture(scope="module")
def engine(bpffs, run_dir):
    """Loading takes seconds here, so one pod keeps the programs attached for the whole module."""
    with Helper(run_dir, "auto") as helper, Cgroup() as idle:
        helper.plan(KEEPER, idle.path, opens={"/nothing": DENY})
        yield helper


@pytest.fixture(scope="module")
def observer(engine, run_dir):
    with Ring(run_dir) as ring:
        yield ring


@pytest.fixture
def ring(observer):
    observer.take()
    return observer


@pytest.fixture
def folder():
    """It has a static program, bin/true, which opens nothing."""
    with tempfile.TemporaryDirectory() as name:
        (pathlib.Path(name) / "bin").mkdir()
        shutil.copy("/bin/busybox", f"{name}/bin/true")
        yield pathlib.Path(name)


def make(*paths, text="text"):
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
    return paths


def within(cgroup, function):
    """The function's value in a new process in the cgroup."""
    reader, writer = os.pipe()
    if (pid := os.fork()) == 0:
        try:
            cgroup.enter()
            os.write(writer, repr(function()).encode())
        except Exception as error:
            os.write(writer, repr(repr(error)).encode())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as pipe:
        text = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    return ast.literal_eval(text) if text else status


def attempt(function, *arguments):
    try:
        function(*arguments)
    except OSError as error:
        return error.errno
    return 0


def try_open(path):
    return attempt(lambda: os.close(os.open(path, os.O_RDONLY)))


def opens(cgroup, *paths):
    return within(cgroup, lambda: [try_open(path) for path in paths])


def execs(cgroup, program, *arguments):
    """The errno, or the program's exit status. The program is a path or a descriptor."""
    return within(cgroup, lambda: attempt(os.execve, program, ["true", *arguments], {}))


def told(ring):
    return [(record.target, record.flags) for record in ring.take()]


def test_the_kind_that_is_reported_is_the_one_that_denies(engine, hooks, cgroup):
    reply = engine.plan(POD, cgroup.path, opens={"/etc/passwd": DENY})
    assert (reply.hooks, reply.failed) == (number(f"HOOKS_{hooks.upper()}"), 0)
    assert opens(cgroup, "/etc/passwd", "/etc/group") == [EPERM, 0]


def test_deny_beats_allow_and_allow_beats_the_default(engine, ring, cgroup, folder):
    paths = make(*(folder / name for name in (
        "app/a", "app/deep/b", "app/key", "app/keys/c", "apple", "one", "one2")))
    engine.plan(POD, cgroup.path, opens={
        "*": CLOSED, f"{folder}/app/": ALLOW, folder / "app/key": DENY, folder / "one": ALLOW,
        f"{folder}/app/keys/": DENY, folder / "app/keys/c": ALLOW})
    assert opens(cgroup, *paths, folder / "app", folder / "app/../apple") == [
        0, 0, EPERM, EPERM, EPERM, 0, EPERM, 0, EPERM]
    assert [(each.pod, each.behavior, each.flags, each.target) for each in ring.take()] == [
        (POD, OPEN, DENIED, f"{folder}/{name}")
        for name in ("app/key", "app/keys/c", "apple", "one2", "apple")]


def test_monitoring_refuses_nothing_and_tells_only_the_unexpected(engine, ring, cgroup, folder):
    paths = make(folder / "known", folder / "new", folder / "watched")
    engine.plan(POD, cgroup.path,
                opens={"*": WATCHED, paths[0]: EXPECT, paths[2]: EXPECT | REPORT})
    assert opens(cgroup, *paths) == [0, 0, 0]
    assert told(ring) == [(str(paths[1]), 0), (str(paths[2]), 0)]


def test_a_plan_binds_all_beneath_its_cgroup_and_nothing_else(engine, ring, cgroup, folder):
    first, second = make(folder / "first", folder / "second")
    with Cgroup(cgroup) as child, Cgroup(child) as grandchild, Cgroup() as stranger:
        engine.plan(POD, cgroup.path, opens={first: DENY})
        engine.plan(OTHER, child.path, opens={first: ALLOW, second: DENY})
        assert opens(grandchild, first, second) == [EPERM, EPERM]
        assert opens(cgroup, first, second) == [EPERM, 0]
        assert opens(stranger, first, second) == [0, 0]
        assert [record.pod for record in ring.take()] == [POD, OTHER, POD]
        engine.ask("BPF_REMOVE", POD)
        assert opens(grandchild, first, second) == [0, EPERM]


def test_paths_are_told_apart_up_to_their_last_byte(engine, ring, cgroup, folder):
    def path_of(length, last):
        """Its names are short enough, wherever it ends."""
        text = f"{folder}/{length}" + ("/" + "n" * 99) * 41
        return pathlib.Path(f"{text[:length - 2]}x{last}")

    lengths = (129, 250, 251, 252, 253, 502, 503, 504, 4095)
    denied, spared = (make(*(path_of(length, last) for length in lengths)) for last in "ab")
    tree = path_of(600, "t")
    beneath, = make(tree / ("m" * 255) / "file")
    denied[-1].unlink()
    os.link(folder / "bin/true", denied[-1])
    engine.plan(POD, cgroup.path, opens={f"{tree}/": DENY, **dict.fromkeys(denied, DENY)})
    assert opens(cgroup, *denied, beneath) == [EPERM] * (len(lengths) + 1)
    assert opens(cgroup, *spared) == [0] * len(lengths)
    engine.plan(POD, cgroup.path, execs={denied[-1]: DENY, "m" * 255: DENY})
    named, = make(folder / ("m" * 255))
    assert [execs(cgroup, path) for path in (denied[-1], spared[-1], named)] == [
        EPERM, errno.ENOEXEC, EPERM]
    assert told(ring) == [(str(path), DENIED) for path in (*denied, beneath, denied[-1], named)]


def test_a_path_too_long_to_read_is_denied_if_anything_is(engine, ring, cgroup, folder):
    def descend():
        os.chdir(folder)
        for _ in range(17):
            os.makedirs("d" * 255, exist_ok=True)
            os.chdir("d" * 255)
        attempt(os.link, folder / "bin/true", "true")
        return try_open("true"), attempt(os.execv, "./true", ["false"])

    before = ring.lost("hooks", "unreadable")
    engine.plan(POD, cgroup.path, opens={"/etc/shadow": REPORT}, execs={"/bin/nc": DENY})
    assert within(cgroup, descend) == (0, EPERM)
    engine.plan(POD, cgroup.path, opens={"/etc/shadow": DENY})
    assert within(cgroup, descend) == (EPERM, EPERM)
    assert told(ring) == [("", CUT)] * 2 + [("", CUT | DENIED)] * 3
    assert ring.lost("hooks", "unreadable") == before + 5
    subprocess.run(["/bin/rm", "-r", folder / ("d" * 255)], check=True)


def test_each_exec_is_told_once_with_its_own_arguments(engine, ring, cgroup, folder):
    program = folder / "bin/true"
    os.link(program, folder / "bin/curl")
    engine.plan(POD, cgroup.path, execs={"*": WATCHED, "curl": DENY})
    for path, status, flags in ((program, 0, 0), (folder / "bin/curl", EPERM, DENIED)):
        assert execs(cgroup, path, "secret" * 1000) == execs(cgroup, path, "", "a b") == status
        assert [(each.behavior, each.target, each.flags, each.arguments, each.aliases)
                for each in ring.take()] == [
            (EXEC, str(path), flags | CUT, ("true\0" + "secret" * 1000)[:4096], ""),
            (EXEC, str(path), flags, "true\0\0a b\0", "")]


def test_a_script_and_its_interpreter_are_judged_but_not_the_linker(engine, ring, cgroup, folder):
    script, = make(folder / "script", text="#!/usr/bin/true\n")
    for allowed, status, refused in (([script], EPERM, ["/usr/bin/true"]),
                                     (["/usr/bin/true"], EPERM, [str(script)]),
                                     ([script, "/usr/bin/true"], 0, [])):
        engine.plan(POD, cgroup.path, execs={"*": CLOSED, **dict.fromkeys(allowed, ALLOW)})
        assert execs(cgroup, script) == status
        assert told(ring) == [(path, DENIED) for path in refused]
    engine.plan(POD, cgroup.path, execs={"*": WATCHED})
    assert execs(cgroup, script, "x") == 0
    assert [(each.target, each.arguments) for each in ring.take()] == [
        (str(script), "true\0x\0"), ("/usr/bin/true", f"/usr/bin/true\0{script}\0x\0")]


def test_a_file_that_may_not_be_opened_is_not_run(engine, cgroup, folder):
    engine.plan(POD, cgroup.path, opens={folder / "bin/true": DENY})
    assert execs(cgroup, folder / "bin/true") == EPERM


def test_deleted_files_keep_their_path_and_memory_files_have_none(engine, ring, cgroup, folder):
    program, (secret,) = folder / "bin/true", make(folder / "secret")
    with open(program, "rb") as kept, open(secret) as hidden, \
            open(os.memfd_create("x/true"), "wb") as memory:
        memory.write(kept.read())
        memory.flush()
        program.unlink()
        secret.unlink()
        engine.plan(POD, cgroup.path, opens={secret: DENY},
                    execs={"*": CLOSED, "true": ALLOW, program: DENY})
        assert opens(cgroup, f"/proc/self/fd/{hidden.fileno()}") == [EPERM]
        assert execs(cgroup, kept.fileno()) == execs(cgroup, memory.fileno()) == EPERM
    assert told(ring) == [
        (str(secret), DENIED), (str(program), DENIED), ("/memfd:x/true (deleted)", DENIED)]


def test_a_process_is_itself_in_proc_and_may_reopen_its_pipes(engine, ring, cgroup):
    engine.plan(POD, cgroup.path,
                opens={"*": CLOSED, "/proc/self/": ALLOW, "/proc/self/environ": DENY})
    assert within(cgroup, lambda: [try_open(path) for path in (
        "/proc/self/status", f"/proc/{os.getpid()}/environ", "/proc/1/status", "/proc/mounts",
        f"/proc/self/fd/{os.pipe()[0]}")]) == [0, EPERM, EPERM, 0, 0]
    assert told(ring) == [("/proc/self/environ", DENIED), ("/proc/1/status", DENIED)]


def test_values_follow_links_and_records_name_them(engine, ring, cgroup):
    dash = os.path.realpath("/bin/sh")
    for value, alias in (("/bin/sh", "\0/bin/sh\0"), ("sh", "\2sh\0")):
        engine.plan(POD, cgroup.path, execs={value: DENY})
        assert execs(cgroup, "/bin/sh") == EPERM
        assert [(each.target, each.aliases) for each in ring.take()] == [(dash, alias)]


def test_a_link_that_the_pod_made_widens_nothing(engine, cgroup, folder):
    secret, = make(folder / "secret")
    for name, owner in (("ours", 0), ("theirs", 1000)):
        (folder / name).symlink_to(secret)
        os.lchown(folder / name, owner, owner)
    for values, result in (({"*": CLOSED, folder / "ours": ALLOW}, 0),
                           ({"*": CLOSED, folder / "theirs": ALLOW}, EPERM),
                           ({folder / "theirs": DENY}, EPERM)):
        engine.plan(POD, cgroup.path, opens=values)
        assert opens(cgroup, secret) == [result]


CONTAINER = """set -e; cd "$0"; mkdir upper work root
mount -t overlay -o lowerdir=image,upperdir=upper,workdir=work overlay root
cd root; pivot_root . old; echo; exec /usr/bin/busybox sh"""


def test_a_container_is_judged_by_the_paths_that_it_sees(engine, ring, cgroup, folder):
    image = folder / "image"
    make(image / "data/key", image / "data/page", image / "old/file", image / "usr/bin/tool")
    os.link(folder / "bin/true", image / "usr/bin/busybox")
    (image / "srv").symlink_to("/data")
    (image / "bin").symlink_to("usr/bin")
    subprocess.run(["modprobe", "overlay"], check=True)
    with Cgroup(cgroup) as inner, subprocess.Popen(
            ["/bin/busybox", "unshare", "-m", "/bin/busybox", "sh", "-c", CONTAINER, folder],
            preexec_fn=inner.enter, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT) as shell:
        assert shell.stdout.readline() == "\n"
        print("echo", file=shell.stdin, flush=True)
        assert shell.stdout.readline() == "\n"
        reply = engine.plan(POD, cgroup.path, execs={"/bin/tool": DENY}, opens={
            "*": CLOSED, "/srv/": ALLOW, "/bin/": ALLOW, "/srv/key": DENY, "/data/page": REPORT})
        output, _ = shell.communicate(
            "read a </data/page; echo $a /data/*; echo more >>/data/page; read a </data/key; "
            "/bin/tool")
    assert reply.view != 0 and engine.ask("BPF_FIND", cgroup.path).view == 0
    assert output.splitlines()[0] == "text /data/key /data/page"
    assert output.count("Operation not permitted") == 2
    assert told(ring) == [("/data/page", 0), ("/data/page", 0), ("/data/key", DENIED),
                          ("/usr/bin/tool", DENIED)]


def test_a_change_of_plan_has_no_moment_between(engine, cgroup, folder):
    secret, page = make(folder / "secret", folder / "page")
    plans = [{secret: DENY}, {"*": CLOSED, page: ALLOW}]

    def watch():
        os.mkdir(folder / "watching")
        while not os.path.exists(folder / "done"):
            if (try_open(secret), try_open(page)) != (EPERM, 0):
                return 1
        return 0

    engine.plan(POD, cgroup.path, opens=plans[0])
    if (pid := os.fork()) == 0:
        os._exit(0 if within(cgroup, watch) == 0 else 1)
    wait_for((folder / "watching").exists, "the pod to start")
    for turn in range(1, 7):
        engine.plan(POD, cgroup.path, opens=plans[turn % 2])
    (folder / "done").mkdir()
    assert os.waitpid(pid, 0)[1] == 0


def test_a_flood_is_counted_and_leaves_room_for_other_pods(engine, ring, cgroup, folder):
    noise, = make(folder / "/".join(["n" * 250] * 15))
    before, count = ring.lost("hooks", "rate"), ring.size // len(str(noise)) + 100
    with Cgroup() as quiet:
        engine.plan(POD, cgroup.path, opens={"*": CLOSED})
        engine.plan(OTHER, quiet.path, opens={"*": CLOSED})
        assert within(cgroup, lambda: {try_open(noise) for _ in range(count)}) == {EPERM}
        assert opens(quiet, "/etc/passwd") == [EPERM]
    pods = [record.pod for record in ring.take()]
    assert pods.count(OTHER) == 1
    assert pods.count(POD) + ring.lost("hooks", "rate") - before == count > pods.count(POD)


def test_a_namespace_pod_is_named_by_roots_links(engine, run_dir, cgroup):
    links = run_dir / f"pods/{POD}"
    links.mkdir(parents=True)
    (links / "cgroup").symlink_to(cgroup.folder)
    (links / "root").symlink_to(f"/proc/{os.getpid()}/root")
    engine.plan(POD, "", execs={"/bin/sh": DENY})
    assert execs(cgroup, "/bin/sh") == EPERM


def test_a_cgroup_that_changes_hands_stays_bound(engine, ring, cgroup):
    for pod in (POD, OTHER):
        engine.plan(pod, cgroup.path, opens={"/etc/passwd": DENY})
    engine.ask("BPF_REMOVE", POD)
    assert opens(cgroup, "/etc/passwd") == [EPERM]
    assert [record.pod for record in ring.take()] == [OTHER]


def test_hooks_that_a_race_gets_past_are_not_called_available(engine, run_dir, cgroup, folder):
    """The kernel skips an fmod_ret program while it has that one preempted."""
    subprocess.run(["/bin/busybox", "mount", "-t", "debugfs", "none", folder / "bin"], check=True)
    preemption = folder / "bin/sched/preempt"
    try:
        preemption.write_text("full")
        with Helper(run_dir, "fmod_ret") as helper:
            reply = helper.plan(POD, cgroup.path, opens={"/etc/passwd": DENY}, check=False)
    finally:
        preemption.write_text("voluntary")
        subprocess.run(["/bin/busybox", "umount", folder / "bin"], check=True)
    assert reply.failed == FILES and "preempt=voluntary" in reply.fault


def test_enforcement_outlives_the_helper_and_goes_with_the_last_plan(
        engine, ring, run_dir, bpffs, hooks, cgroup):
    """It ends the module's helper, and so comes last."""
    first = engine.plan(POD, cgroup.path, opens={"/etc/passwd": DENY})
    engine.process.send_signal(signal.SIGKILL)
    engine.process.wait()
    assert opens(cgroup, "/etc/passwd", "/etc/group") == [EPERM, 0]
    # The operator now asks for the other kind. One that cannot deny must not take over.
    with Helper(run_dir, "lsm" if hooks == "fmod_ret" else "fmod_ret") as successor:
        second = successor.plan(POD, cgroup.path, opens={"/etc/group": DENY}, check=False)
        if hooks == "lsm":
            assert (second.error, second.hooks) == (0, number("HOOKS_FMOD_RET"))
            assert opens(cgroup, "/etc/passwd", "/etc/group") == [0, EPERM]
        else:
            assert (second.failed, second.hooks) == (FILES, number("HOOKS_NONE"))
            assert "BPF LSM did not deny an open" in second.fault
            assert opens(cgroup, "/etc/passwd", "/etc/group") == [EPERM, 0]
    assert second.ring == first.ring and len(ring.take()) == 2
    with Helper(run_dir, "auto") as successor:
        assert successor.plan(POD, cgroup.path, opens={"/etc/": DENY}).hooks == number(
            "HOOKS_FMOD_RET")
        assert successor.ask("BPF_KEEP", POD).ring == first.ring
        assert opens(cgroup, "/etc/passwd") == [EPERM]
        assert successor.ask("BPF_KEEP").ring == 0
    assert opens(cgroup, "/etc/passwd") == [0] and not list(bpffs.glob("nova-*"))
