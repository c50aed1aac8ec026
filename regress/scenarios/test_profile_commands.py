"""novactl profile diff, approve, show, import and export, which need no daemon."""

import errno
import json
import operator
import random
import socket
import subprocess
import termios

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness import BUILD, PATIENCE, crun

PROFILE = f"""\
# The shop's front end.
version: 1
workload: web
tenant: t
image: host
allow:
  - read
  - write # to its log
  - {{ call: socket, when: [arg0 == AF_INET] }}
notify:
  exec:
    - {{ path: /usr/sbin/nginx, sha256: {"ab" * 32} }}
  calls: [kill]
paths:
  write: [/tmp]
  execute: [/usr/sbin]
"""
RISKY = PROFILE.replace("  - read\n", "  - read\n  - ptrace\n")
KEYS = ("--key", "owner.pub", "--security-key", "security.pub")


@pytest.fixture
def profile(tmp_path):
    """Runs "novactl profile" in a folder with three pairs of keys, and checks its status."""
    for name in ("owner", "security", "stranger"):
        key = ec.generate_private_key(ec.SECP256R1())
        (tmp_path / f"{name}.pem").write_bytes(key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption()))
        (tmp_path / f"{name}.pub").write_bytes(key.public_key().public_bytes(
            serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo))

    def run(*arguments, status=0, stdin=""):
        result = subprocess.run(
            [BUILD / "sbin/novactl", "-s", "/nonexistent", "profile", *arguments], cwd=tmp_path,
            input=stdin, capture_output=True, text=True, timeout=PATIENCE)
        assert "Sanitizer" not in result.stderr
        assert result.returncode == status, result.stdout + result.stderr
        return result
    return run


def shown(profile, text, status):
    return json.loads(profile("show", "--json", *KEYS, "-", stdin=text, status=status).stdout)[0]


def test_approval_covers_the_meaning_and_keeps_the_text(profile, tmp_path):
    file = tmp_path / "web.yaml"
    file.write_text(PROFILE)
    assert "no: it is not signed by an owner" in profile("show", *KEYS, file, status=1).stdout
    profile("approve", "--key", "owner.pem", file)
    signed = file.read_text()
    assert signed.startswith(PROFILE)
    assert profile("show", *KEYS, file).stdout.endswith(": valid\napproved   yes\n")
    assert "approved   unchecked" in profile("show", file).stdout

    for same in ("\ufeff" + signed.replace("\n", " \r\n"), yaml.safe_dump(yaml.safe_load(signed)),
                 json.dumps(yaml.safe_load(signed)), signed.replace("- read", "- READ")):
        assert shown(profile, same, 0)["approved"]
    for old, new in (("web", "db"), ("revision: 1", "revision: 2"), ("abab", "abac"),
                     ("/tmp", "/"), ("host", "sha256:" + "0" * 64), ("AF_INET", "AF_INET6")):
        assert "has changed since" in shown(profile, signed.replace(old, new), 1)["reason"]
    foreign = profile("approve", "--key", "stranger.pem", "-", stdin=PROFILE).stdout
    assert "not trusted as an owner's" in shown(profile, foreign, 1)["reason"]


def test_revision_rises_with_each_change_and_only_then(profile, tmp_path):
    live, proposal = tmp_path / "live.yaml", tmp_path / "proposal.yaml"

    def approve(*arguments):
        profile("approve", "--key", "owner.pem", *arguments)
        return shown(profile, live.read_text(), 0)["revision"]
    proposal.write_text(PROFILE)
    assert [approve("-o", live, proposal), approve("-o", live, proposal), approve(live)] == [1] * 3
    first = live.read_text()
    live.write_text(first.replace("[kill]", "[kill, tkill]"))
    assert approve(live) == 2
    proposal.write_text(first)
    assert approve("-o", live, proposal) == 3
    assert approve("--revision", "10", live) == 10
    before = live.read_text()
    assert "must rise above 10" in profile(
        "approve", "--key", "owner.pem", "--revision", "9", live, status=1).stderr
    profile("approve", "--key", "owner.pub", live, status=1)
    profile("approve", "--key", "owner.pem", "-o", "owner.pem", live, status=1)
    profile("approve", live, status=2)
    assert live.read_text() == before and proposal.read_text() == first


def test_risk_list_needs_a_security_approver_as_well(profile):
    def approve(text, option, key, status):
        return profile("approve", option, key, "-", stdin=text, status=status).stdout
    by_owner = approve(RISKY, "--key", "owner.pem", 3)
    assert shown(profile, by_owner, 1)["reason"] == (
        "it allows ptrace from the risk list, and it is not signed by a security approver")
    posing = approve(by_owner, "--security-key", "owner.pem", 0)
    assert "not trusted as a security approver's" in shown(profile, posing, 1)["reason"]
    alone = approve(RISKY, "--security-key", "security.pem", 3)
    assert "not signed by an owner" in shown(profile, alone, 1)["reason"]
    both = shown(profile, approve(by_owner, "--security-key", "security.pem", 0), 0)
    assert [(each["role"], each["state"]) for each in both["signatures"]] == [
        ("owner", "valid"), ("security", "valid")]
    assert (both["revision"], both["risks"][0]["call"]) == (1, "ptrace")


def test_diff_holds_what_widens_and_flags_risk(profile, tmp_path):
    (tmp_path / "old.yaml").write_text(PROFILE)

    def diff(text, status, *options):
        return profile("diff", *options, "old.yaml", "-", stdin=text, status=status).stdout
    assert "the same calls pass" in diff(yaml.safe_dump(yaml.safe_load(PROFILE)), 0)
    assert "  - allow read\n" in diff(PROFILE.replace("  - read\n", ""), 0)
    assert "  + allow ptrace [risk: controls other processes]\n" in diff(RISKY, 3)
    rebuilt = diff(PROFILE.replace("ab" * 32, "cd" * 32), 3)
    assert f"  + exec /usr/sbin/nginx sha256 {'cd' * 32}\n" in rebuilt
    assert "with no restart" in rebuilt
    wider = json.loads(diff(PROFILE.replace("== AF_INET", "<= 2"), 3, "--json"))
    assert wider["last"] == [
        {"effect": "widens", "change": "allow socket if arg0 <= 2", "example": "socket(0)"}]
    assert wider["needs_restart"] and not wider["needs_security"]

    assert "    notify kill\n" in profile("diff", "old.yaml").stdout
    assert "+ ptrace [risk" in profile("diff", "-", stdin=RISKY, status=3).stdout
    assert profile("diff", "-", stdin=PROFILE.replace("read", "raed"), status=1).stderr == (
        'stdin:7:5: unknown system call "raed" (did you mean "read"?)\n')


def imported(profile, *denied):
    """Allows all but these and the risk list. Its own errno is one that no probed call gives."""
    source = json.dumps({"defaultAction": "SCMP_ACT_ALLOW",
                         "syscalls": [{"names": denied, "action": "SCMP_ACT_ERRNO"}]})
    made = yaml.safe_load(
        profile("import", "--workload", "web.t", "--drop-risks", "-", stdin=source).stdout)
    return {**made, "errno": "EDQUOT"}


def exported(profile, document):
    return json.loads(profile("export", "-", stdin=yaml.safe_dump(document)).stdout)


def test_crun_enforces_an_export_with_its_guards(profile, tmp_path):
    seccomp = exported(profile, imported(profile, "getpgrp"))
    expected = [
        (["getppid"], 0), (["getpgrp"], errno.EDQUOT), (["ptrace", 999], errno.EDQUOT),
        (["clone3"], errno.ENOSYS), (["io_uring_setup"], errno.EPERM),
        (["unshare", 0], 0), (["unshare", 0x10000000], errno.EPERM),
        (["socket", socket.AF_INET, socket.SOCK_STREAM], 0),
        (["socket", socket.AF_NETLINK, socket.SOCK_RAW], 0),
        (["socket", socket.AF_PACKET, socket.SOCK_RAW], errno.EDQUOT),
        (["ioctl", 99, termios.TCGETS], errno.EBADF),
        (["ioctl", 99, termios.TIOCSTI], errno.EDQUOT),
        (["ioctl", 99, termios.TIOCSTI + (1 << 32)], errno.EDQUOT)]
    calls = [[crun.number(call[0]), *call[1:]] for call, _ in expected]
    assert crun.probe(tmp_path / "crun", seccomp, calls) == [error for _, error in expected]
    threads = crun.run(tmp_path / "crun", seccomp, "/usr/bin/python3", "-IS", "-c",
                       "import threading; threading.Thread(target=print, args=['ran']).start()")
    assert threads.stdout == "ran\n"


COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le,
               ">": operator.gt, ">=": operator.ge}
HARMLESS = ("getppid", "getpgrp", "sched_yield", "munlockall")  # they read no argument
WHOLE = (1 << 64) - 1


@pytest.mark.parametrize("seed", range(3))
def test_crun_decides_conditions_as_the_profile_does(profile, tmp_path, seed):
    rng = random.Random(seed)

    def make_rule(call):
        return call, [(index, rng.choice([3, 6, 7]) if index else (1 << 32) + 7,
                       rng.choice(list(COMPARISONS)), 2 if index else rng.randrange(1, 7))
                      for index in rng.sample(range(3), rng.randint(1, 2))]

    def spell(rules):
        return [{"call": call, "when": ["arg%d & %#x %s %d" % each for each in conditions]}
                for call, conditions in rules]

    def matches(rules, name, values):
        return any(call == name and all(COMPARISONS[how](values[index] & mask, value)
                                        for index, mask, how, value in conditions)
                   for call, conditions in rules)
    allow = [make_rule(call) for call in HARMLESS[:3] * 2]
    # Given these three as they stand, libseccomp 2.5 lets (0, 4) through.
    allow += [(HARMLESS[3], conditions) for conditions in (
        [(0, WHOLE, "<", 4), (1, WHOLE, "==", 3)], [(1, WHOLE, "<=", 3)], [(0, WHOLE, ">", 2)])]
    deny = [make_rule(call) for call in HARMLESS[:2]]
    document = imported(profile, *HARMLESS)
    document["allow"] += spell(allow)
    document["deny"] += spell(deny)
    calls = [(name, (first, second, third)) for name in HARMLESS
             for first in (*range(8), 1 << 32, (1 << 32) + 3, WHOLE)
             for second in range(8) for third in range(8)]
    numbers = {name: crun.number(name) for name in HARMLESS}
    expected = [errno.EPERM if matches(deny, *call) else 0 if matches(allow, *call)
                else errno.EDQUOT for call in calls]
    assert set(expected) == {0, errno.EPERM, errno.EDQUOT}
    assert crun.probe(tmp_path / "crun", exported(profile, document),
                      [[numbers[name], *values] for name, values in calls]) == expected


def test_conversions_say_what_they_lose(profile, tmp_path):
    plain = profile("export", "-", stdin=PROFILE)
    assert "programs are not exported" in plain.stderr and "paths are not exported" in plain.stderr
    heard = json.loads(profile("export", "--listener", "/run/s", "-", stdin=PROFILE).stdout)
    assert heard["listenerPath"] == "/run/s"
    assert [entry["names"] for entry in heard["syscalls"]
            if entry["action"] == "SCMP_ACT_NOTIFY"] == [["execve", "execveat", "kill"]]

    vast = PROFILE.replace("- read", "- { call: read, when: [arg0 & 0xffffffff != 1, arg1 != 1] }")
    assert "over 600 comparisons" in profile("export", "-", stdin=vast, status=1).stderr

    (tmp_path / "oci.json").write_text(plain.stdout)
    assert "profile import" in profile("show", "oci.json", status=1).stderr
    profile("import", "oci.json", status=2)
    profile("import", "--workload", "web.t", "-o", "oci.json", "oci.json", status=2)
    back = profile("import", "--workload", "web.t", "oci.json")
    assert "allows any program" in back.stderr
    assert {"read", "write", "kill", "execve"} < set(map(str, yaml.safe_load(back.stdout)["allow"]))
