"""What the shim enforces, asks and reports, with a stand-in for the syscall supervisor."""

import collections
import concurrent.futures
import contextlib
import ctypes
import errno
import hashlib
import json
import os
import pathlib
import signal
import struct
import tempfile

import pytest

from harness import process, shim, wait_for
from harness.shim import ALL_BITS, ALLOW, DENY, EQ, EXECUTE, NOTIFY, READ, WRITE, plan, rule

PYTHON = "/usr/bin/python3", "-ISc"
IDLE = "sleep", "infinity"
EXECS = [rule("execve", NOTIFY), rule("execveat", NOTIFY)]
PRELUDE = f"""
import ctypes, json, os, sys
libc = ctypes.CDLL(None, use_errno=True)
def call(name, *arguments):
    words = [ctypes.c_ulong(each) if isinstance(each, int) else each for each in arguments]
    return ctypes.get_errno() if libc.syscall({shim.NUMBERS}[name], *words) == -1 else 0
def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as failure:
        return failure.errno
    return 0
def spawn(path, *arguments):
    if os.fork() == 0:
        os._exit(attempt(os.execve, path, ["app", *arguments], {{}}))
    return os.waitstatus_to_exitcode(os.wait()[1])
def tell(*results):
    print(json.dumps(results))
"""


def all_but(*names):
    return [rule(name, ALLOW) for name in shim.NUMBERS if name not in names]


def digest(path):
    return hashlib.sha256(pathlib.Path(path).read_bytes()).hexdigest()


def python(source):
    return *PYTHON, PRELUDE + source


def told(command):
    status, output = command.finish()
    assert status == 0, output
    return json.loads(output)


@pytest.fixture
def supervisor():
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        made = shim.Supervisor(pathlib.Path(folder))
        yield made
        made.stop()


@pytest.fixture
def start(supervisor):
    with contextlib.ExitStack() as stack:
        yield lambda *command, **options: stack.enter_context(
            contextlib.closing(shim.Sandbox(supervisor.path.parent, *command, **options)))


def test_the_baseline_denies_the_risk_list_and_reports_each_call(start, supervisor):
    plain = ["bpf", "ptrace", "keyctl", "kexec_load", "init_module", "io_uring_setup",
             "userfaultfd", "perf_event_open"]
    assert told(start(*python(f"""
tell(call("mount", b"none", b"/tmp/x", b"tmpfs", 7, 0), call("clone", 0x20000, 0, 0, 0, 0),
     *(call(name, 2**40 + 99, 0, 0) for name in {plain}))"""))) == [errno.EPERM] * 10
    mount, clone, *others = supervisor.denials
    assert (mount.call, mount.subject, mount.arguments[3]) == ("mount", "/tmp/x", 7)
    assert (clone.call, clone.cause, clone.arguments[0]) == ("clone", "baseline", 0x20000)
    assert [(each.call, each.arguments[0]) for each in others] == \
        [(name, 2**40 + 99) for name in plain]
    assert supervisor.questions == []


def test_calls_that_seem_missing_are_reported_sparingly_and_threads_not_at_all(start, supervisor):
    assert told(start(*python("""
import struct, threading
threading.Thread(target=int).start()
os.waitpid(os.posix_spawn("/bin/true", ["true"], {}), 0)
tell(call("clone3", struct.pack("Q56x", 0x10000000), 64),
     *{call("openat2", 0, b"/tmp/%d" % each, bytes(24), 24) for each in range(40)})"""))) == \
        [errno.ENOSYS] * 2
    assert [(each.call, each.cause, each.subject, each.count) for each in supervisor.denials] == [
        ("clone3", "guard", "", 1), ("openat2", "guard", "/tmp/0", 1),
        ("openat2", "guard", "/tmp/39", 39)]


def test_the_baseline_needs_no_supervisor_and_reports_when_one_returns(start, supervisor):
    supervisor.stop()
    pod = start(*IDLE)
    assert told(pod.spawn(*python('tell(spawn("/bin/true"), call("bpf", 0, 0, 0))'))) == \
        [0, errno.EPERM]
    supervisor.start()
    assert wait_for(lambda: supervisor.denials)[0].call == "bpf"


def test_under_an_outer_listener_the_baseline_holds_and_a_plan_does_not_start(start):
    def in_a_thread_of_its_own():
        allow_all = ctypes.create_string_buffer(struct.pack("HBBI", 6, 0, 0, 0x7fff0000))
        program = struct.pack("HP", 1, ctypes.addressof(allow_all))
        with open(ctypes.CDLL(None).syscall(shim.NUMBERS["seccomp"], 1, 8, program)):
            assert told(start(*python('tell(call("bpf", 0, 0, 0))'))) == [errno.EPERM]
            status, output = start("true", plan=plan(all_but())).finish()
            assert status == 125 and "cannot load the seccomp filter" in output
    with concurrent.futures.ThreadPoolExecutor() as pool:
        pool.submit(in_a_thread_of_its_own).result()


def test_each_tier_is_decided_in_its_own_place(start, supervisor):
    supervisor.decide = lambda question: errno.EROFS if question.subject == "/tmp/no" else 0
    rules = [rule("getpriority", DENY, (1, EQ, ALL_BITS, 5), error=errno.EDOM),
             rule("mkdir", NOTIFY), *all_but("getsid")]
    assert told(start(*python("""
tell(call("getpriority", 0, 0), call("getpriority", 0, 5), call("getsid", 0),
     call("mkdir", b"/tmp/yes", 0o700), call("mkdir", b"/tmp/no", 0o700), os.listdir())"""),
                      plan=plan(rules, error=errno.ENOSYS))) == \
        [0, errno.EDOM, errno.ENOSYS, 0, errno.EROFS, ["yes"]]
    assert [(each.call, each.arguments[1]) for each in supervisor.questions] == \
        [("mkdir", 0o700)] * 2
    assert [(each.call, each.cause, each.error) for each in supervisor.denials] == \
        [("getpriority", "profile", errno.EDOM), ("getsid", "profile", errno.ENOSYS)]


def test_a_plan_that_denies_write_and_exit_still_says_why_nothing_ran(start, supervisor):
    rules = all_but("execve", "sendmsg", "close", "prctl", "write", "exit", "exit_group")
    status, output = start("/bin/true", plan=plan(rules)).finish()
    assert (status, output) == \
        (126, "novactl: cannot run /bin/true in the sandbox: Operation not permitted\n")
    assert [(each.call, each.subject) for each in supervisor.denials] == [("execve", "/bin/true")]


@pytest.mark.parametrize("tier", [ALLOW, NOTIFY])
def test_a_plan_can_lift_a_risk_but_no_guard(start, supervisor, tmp_path, tier):
    guarded = "socket", "ioctl", "chmod", "unshare", "seccomp", "io_uring_setup", "prlimit64"
    rules = [rule(name, tier) for name in (*guarded, "ptrace")] + all_but()
    assert told(start(*python("""
open("/data/file", "w").close()
tell(call("socket", 38, 5, 0), call("ioctl", 0, 2**32 + 0x5412, b" "),
     call("chmod", b"/data/file", 0o4755), call("unshare", 0x10000000), call("seccomp", 1, 8, 0),
     call("io_uring_setup", 0, 0), call("prlimit64", 1, 7, bytes(16), 0),
     call("ptrace", 7, 4242, 0, 0))"""),
                      plan=plan(rules), volume=tmp_path)) == [errno.EPERM] * 7 + [errno.ESRCH]
    assert [(each.call, each.cause) for each in supervisor.denials] == \
        [(name, "guard") for name in guarded]


def test_no_plan_opens_the_shims_memory_or_descriptors(start):
    assert told(start(*python("""
vector = (ctypes.c_ulong * 2)(4096, 8)
tell(os.listdir("/proc/self/fd"), attempt(open, "/proc/1/mem"), attempt(os.listdir, "/proc/1/fd"),
     call("ptrace", 0x4206, 1, 0, 0), call("pidfd_getfd", os.pidfd_open(1), 3, 0),
     call("process_vm_readv", 1, vector, 1, vector, 1, 0))"""), plan=plan(all_but()))) == \
        [["0", "1", "2", "3"], *[errno.EACCES] * 2, *[errno.EPERM] * 3]


def test_a_process_that_asks_the_shim_to_trace_it_is_let_go(start):
    assert told(start(*python("""
traced = call("ptrace", 0, 0, 0, 0)
os.execv("/bin/echo", ["echo", str(traced)])"""), plan=plan(all_but()))) == 0


def test_an_exec_is_asked_about_by_the_files_that_would_run(start, supervisor):
    assert told(start(*python("""
def write(path, data):
    with open(path, "wb") as file:
        file.write(data)
    os.chmod(path, 0o755)
os.mkdir("a")
os.symlink("../../bin/true", "a/link")
os.symlink("loop", "loop")
write("inner", b"#! /bin/sh -e\\nexit 7\\n")
write("outer", b"#!inner\\n")
memory = os.memfd_create("/usr/bin/true")
os.write(memory, open("/bin/false", "rb").read())
tell(spawn("a/../a/link"), spawn("./outer"), spawn(os.open("/bin/false", os.O_PATH)),
     spawn(memory), spawn(f"/dev/fd/{memory}"), spawn("/proc/self/exe", "-ISc", "pass"),
     *map(spawn, ("missing", "a", "loop", "inner/", "/proc/1/exe", "/usr/lib/os-release")),
     call("execveat", os.open("a", os.O_PATH), b"link", 0, 0, 0x100), call("execve", 8, 0, 0))
"""), plan=plan(EXECS + all_but()))) == [
        0, 7, 1, 1, 1, 0, errno.ENOENT, errno.EACCES, errno.ELOOP, errno.ENOTDIR, errno.EACCES,
        errno.EACCES, errno.ELOOP, errno.EFAULT]

    def installed(name, path):
        return name, os.path.realpath(path), digest(path)
    first, link, script, descriptor, *memory, again = (each.files for each in supervisor.questions)
    assert first == [installed(PYTHON[0], PYTHON[0])]
    assert link == [installed("a/../a/link", "/bin/true")]
    assert script == [
        ("./outer", "/tmp/outer", hashlib.sha256(b"#!inner\n").hexdigest()),
        ("inner", "/tmp/inner", hashlib.sha256(b"#! /bin/sh -e\nexit 7\n").hexdigest()),
        installed("/bin/sh", "/bin/sh")]
    assert descriptor == [installed("", "/bin/false")]
    assert [files[0][1:] for files in memory] == \
        [("/memfd:/usr/bin/true (deleted)", digest("/bin/false"))] * 2
    assert again == [installed("/proc/self/exe", PYTHON[0])]
    assert supervisor.denials == []


def test_a_changed_or_unreadable_program_does_not_run(start, supervisor):
    known = {digest(f"/bin/{name}") for name in ("sh", "cp", "true", "chmod")}
    supervisor.decide = lambda question: 0 if question.files[0][2] in known else errno.EPERM
    status, output = start("sh", "-c", """
        cp /bin/true app; ./app; echo $?
        echo >> app; ./app; echo $?
        cp /bin/true app; chmod 111 app; ./app; echo $?""", plan=plan(EXECS + all_but())).finish()
    assert [line for line in output.splitlines() if line.isdigit()] == ["0", "126", "126"]
    assert [(each.subject, each.cause) for each in supervisor.denials] == [("./app", "unreadable")]


def test_notified_calls_fail_while_the_supervisor_is_away(start, supervisor):
    pod = start(*IDLE, plan=plan([rule("mkdir", NOTIFY), *all_but()]))
    supervisor.decide = lambda question: None
    patient = pod.spawn("mkdir", "one")
    wait_for(lambda: supervisor.questions)
    assert pod.run("echo", "alive") == (0, "alive\n")
    supervisor.stop()
    supervisor.decide = lambda question: 0
    supervisor.start()
    assert patient.finish() == (0, "")

    supervisor.stop()
    assert "Function not implemented" in pod.run("mkdir", "two")[1]
    supervisor.start()
    assert pod.run("mkdir", "three") == (0, "")
    assert pod.run("ls") == (0, "one\nthree\n")
    assert [(each.subject, each.cause) for each in wait_for(lambda: supervisor.denials)] == \
        [("two", "no-answer")]


def test_a_flood_is_counted_and_hides_no_other_call(start, supervisor):
    assert told(start(*python("""
flood = {libc.syscall(%d, 0, 0, 0) for _ in range(3000)}
tell(*flood, call("keyctl", 0))""" % shim.NUMBERS["bpf"]))) == [-1, errno.EPERM]
    counts = collections.Counter()
    for each in supervisor.denials:
        counts[each.call] += each.count
    assert counts == {"bpf": 3000, "keyctl": 1}
    assert len(supervisor.denials) < 3000


def test_a_huge_program_holds_up_no_other(start, supervisor):
    pod = start(*IDLE, plan=plan(EXECS + all_but()))
    huge = pod.spawn("sh", "-c", "truncate -s 2G huge; chmod +x huge; echo ready; exec ./huge")
    assert huge.output.readline() == "ready\n"
    assert pod.run("echo", "served") == (0, "served\n")
    assert "./huge" not in [each.subject for each in supervisor.questions]
    huge.send(shim.pack(shim.SIGNAL, signal.SIGKILL, 0))
    assert huge.finish()[0] == 128 + signal.SIGKILL


def test_landlock_holds_whatever_the_supervisor_says(start, supervisor, tmp_path):
    for name in "open", "shut":
        (tmp_path / name).write_text(name)
    paths = {"/usr": READ, PYTHON[0]: EXECUTE, "/bin/true": EXECUTE, "/tmp": WRITE,
             "/data/open": READ, "/missing": READ}
    source = python("""
os.makedirs("a/b")
with open("a/copy", "wb", opener=lambda path, flags: os.open(path, flags, 0o755)) as file:
    file.write(open("/bin/true", "rb").read())
os.rename("a/copy", "a/b/copy")
tell(attempt(open, "/data/open"), attempt(open, "/dev/null", "w"), spawn("/bin/true"),
     attempt(open, "/data/shut"), attempt(open, "/data/open", "a"), attempt(os.mkdir, "/data/new"),
     spawn("/bin/false"), spawn("a/b/copy"))""")
    for rules in all_but(), EXECS + all_but():
        pod = start(*PYTHON, "import signal; signal.pause()", volume=tmp_path,
                    plan=plan(rules, paths, READ | WRITE | EXECUTE))
        assert told(pod.spawn(*source)) == [0, 0, 0] + [errno.EACCES] * 5
        pod.close()
    assert [(each.cause, each.files[0][1]) for each in supervisor.denials] == \
        [("paths", "/usr/bin/false"), ("paths", "/tmp/a/b/copy")]


def test_rights_that_are_not_limited_stay(start, tmp_path):
    assert start("sh", "-c", "mkdir a b && echo moved > a/f && ln a/f b/f && cat b/f", plan=plan(
        all_but(), {"/usr/bin": EXECUTE}, EXECUTE)).finish() == (0, "moved\n")


def test_a_run_passes_under_what_was_recorded_of_it(start, supervisor, tmp_path):
    (tmp_path / "script").write_text("""#!/bin/sh
        for i in 1 2 3 4 5 6 7 8; do echo $i | cat | cat > /tmp/out; done
        cat /tmp/out /proc/self/comm
        sleep 100 & kill -STOP $!; kill -CONT $!; kill $!; wait $! 2>/dev/null; echo $?
        exec "$@"
    """)
    (tmp_path / "script").chmod(0o755)
    command = "/data/script", *python("""
import socket, threading
thread = threading.Thread(target=socket.socket(socket.AF_UNIX).bind, args=["/data/socket"])
thread.start()
thread.join()
os.unlink("/data/socket")
tell(call("bpf", 0, 0, 0), call("bpf", 0, 0, 0))""")
    pod = start(*command, record=True, volume=tmp_path)
    expected = 0, "8\ncat\n143\n[1, 1]\n"
    assert pod.finish() == expected
    pod.recorder.join()
    seen = collections.defaultdict(list)
    for event in pod.recording:
        seen[event.kind].append(event)
    assert (pod.recording[-1].kind, pod.recording[-1].count) == (shim.SEEN_END, 0)
    assert [each.call for each in seen[shim.DENIED]] == ["bpf"]
    calls = [each.call for each in seen[shim.SEEN_CALL]]
    assert calls.count("openat") == 1 and {"bind", "execve", "kill"} < set(calls)
    assert {"bpf", "ptrace", "sendmsg", "prctl", "mkdir"}.isdisjoint(calls)
    paths = collections.defaultdict(int)
    for each in seen[shim.SEEN_PATH]:
        paths[each.subject] |= each.rights
    assert (paths["/tmp"], paths["/proc"], paths["/usr/bin/cat"]) == (READ | WRITE, READ, EXECUTE)
    assert paths["/data"] == READ | WRITE | EXECUTE
    assert not {"/", "/usr", "/usr/bin", "/tmp/out"} & set(paths)

    programs = {file[1:] for each in seen[shim.SEEN_EXEC] for file in each.files}
    assert ("/usr/bin/dash", digest("/bin/sh")) in programs
    programs.add(("/usr/bin/sleep", digest("/bin/sleep")))  # it may be killed before its exec
    supervisor.decide = lambda question: \
        0 if programs.issuperset(file[1:] for file in question.files) else errno.EPERM
    core = ("read write lseek close dup2 fcntl newfstatat pread64 brk mmap munmap mremap mprotect "
            "madvise rt_sigaction rt_sigprocmask rt_sigreturn rt_sigsuspend wait4 exit exit_group "
            "futex set_robust_list set_tid_address rseq arch_prctl getpid gettid getrandom "
            "clock_nanosleep restart_syscall").split()
    rules = EXECS + [rule(name, ALLOW) for name in calls + core]
    assert start(*command, volume=tmp_path, plan=plan(
        rules, {**paths, "/usr/bin/sleep": EXECUTE}, READ | WRITE | EXECUTE)).finish() == expected


def test_a_command_that_has_ended_leaves_the_shim_no_descriptor(start):
    pod = start(*IDLE, plan=plan(EXECS + all_but()))
    assert pod.run("true") == (0, "")
    [init] = process.children(pod.launcher.pid)
    before = process.descriptor_count(init)
    for command in [("true",), ("missing",), ("sh", "-c", "true & exit")] * 5:
        pod.run(*command)
    wait_for(lambda: process.descriptor_count(init) <= before)
