"""The packages' life on one machine, from installation to purge. Each test follows on the last."""

import contextlib
import json

APT = "DEBIAN_FRONTEND=noninteractive apt-get -qy -o Dpkg::Use-Pty=0"
PACKAGES = "nova-runtime nova-runtime-guest nova-director novactl"
DROP_INS = "/etc/systemd/system/novad.service.d"
AUDIT = "/var/log/nova/audit.jsonl"
# Every path but those that Debian's own tools keep, and the test's in /srv.
IGNORED = ("srv|tmp|var/(tmp|cache|backups)|var/lib/(apt|dpkg|logrotate|systemd/timers)|"
           "var/log/(apt|dpkg.log|journal)")
PATHS = f"find / -xdev -regextype egrep -regex '/({IGNORED})' -prune -o -print | sort"
STATUS = "curl -so /dev/null -w '%{http_code}\\n'"

CLIENT = """export NOVA_DIRECTOR=https://127.0.0.1:7443 NOVA_CA_FILE=/var/lib/nova-director/ca.crt
export NOVA_TOKEN_FILE=/var/lib/nova-director/operator.token
"""
MEMBER = """node: node-1
director: { url: "https://127.0.0.1:7443", ca: director.crt, host_image: true, sandbox: namespace,
            cpus: 8, memory: 8g }
"""
SHOP = """kind: Workload
metadata: { name: web%(suffix)s }
spec: { image: host, command: [sleep, infinity], %(vpc)s }
---
kind: Workload
metadata: { name: orders%(suffix)s }
spec:
  image: host
  command: [busybox, httpd, -f, -p, "8080", -h, /etc]
  ports: [{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }]
  %(vpc)s
---
kind: Rule
metadata: { name: web-reads%(suffix)s }
spec:
  from: { workload: web%(suffix)s }
  to: { workload: orders%(suffix)s, port: https }
  http: { methods: [GET], paths: [/hosts] }
"""
POOL = """kind: IPAMPool
metadata: { name: public }
spec: { kind: public, cidr: 203.0.113.0/24, gateway: 203.0.113.1 }
"""
NETWORK = """kind: VPC
metadata: { name: shop }
spec: { cidr: 10.42.0.0/16 }
---
kind: Subnet
metadata: { name: front }
spec: { vpc: shop, cidr: 10.42.1.0/24 }
---
kind: SecurityGroup
metadata: { name: web }
spec:
  ingress: [{ proto: tcp, ports: [443], fromGroup: web }]
---
kind: VirtualMachine
metadata: { name: vm-1 }
spec:
  node: node-1
  networkInterfaces:
    - vpc: { name: shop, subnet: front, securityGroups: [web] }
"""


def main_pid(debian, unit="novad"):
    return int(debian.run(f"systemctl show --value -p MainPID {unit}"))


def call(debian, options="", sandbox="namespace"):
    return debian.run(f"novactl run --sandbox {sandbox} x -- {STATUS} {options} http://service-a/")


def stale_programs(debian):
    """Those of the node's unit that were replaced after they started."""
    return debian.run("""for pid in $(cat /sys/fs/cgroup/system.slice/novad.service/cgroup.procs)
        do readlink /proc/$pid/exe || true; done | grep deleted || true""")


@contextlib.contextmanager
def load(debian):
    """Two clients call without a pause. Yields a list, which ends with each call's status."""
    statuses = []

    def await_more():
        count = int(debian.run("wc -l </srv/load/statuses"))
        debian.wait_for(f"[ $(wc -l </srv/load/statuses) -gt {count + 40} ]")

    debian.write("/srv/load/run", """for client in 1 2; do
        while [ ! -e stop ]; do
            curl -so /dev/null -w '%{http_code} %{exitcode}\\n' 'http://service-a/?[1-10]'
        done >>statuses &
    done; wait""")
    debian.run("""cd /srv/load; rm -f stop; : >statuses
        novactl run -d --rm --name load -v /srv/load:/load -w /load x -- sh run""")
    await_more()
    yield statuses
    await_more()
    debian.run("touch /srv/load/stop")
    debian.wait_for("[ ! -e /run/nova/holders/load ]")
    statuses += debian.run("cat /srv/load/statuses").splitlines()
    print(f"{len(statuses)} calls")


def apply(debian, text, options="-n default/default"):
    debian.write("/srv/objects.yaml", text)
    debian.run(f"{CLIENT} novactl apply -f /srv/objects.yaml {options}")


def restart_with(debian, *drop_ins):
    debian.run(f"""mkdir -p {DROP_INS}; rm -f {DROP_INS}/*
        for name in {" ".join(drop_ins)}; do
            cp /usr/share/doc/nova-runtime/samples/$name {DROP_INS}
        done
        systemctl daemon-reload; systemctl restart novad""")


def diagnosis(debian, check):
    findings = json.loads(debian.attempt("novactl doctor --json")[1])
    state, = (each["state"] for each in findings if each["check"] == check)
    return state


def assert_rule_holds(debian, suffix=""):
    for path, status in (("hosts", 200), ("passwd", 403)):
        debian.wait_for(f"""pod=$(novactl endpoints | awk '$2 == "web{suffix}" {{ print $1 }}')
            novactl exec $pod -- {STATUS} http://orders{suffix}/{path} | grep -x {status}""")


def test_installation_starts_the_node_and_not_the_director(debian):
    debian.run(f"{PATHS} >/srv/before")
    assert "warning" not in debian.run(f"{APT} install /mnt/first/*.deb").lower()
    assert debian.run("systemctl is-enabled novad; systemctl is-active novad").split() == [
        "enabled", "active"]
    debian.run("novactl status; novactl doctor")
    assert debian.attempt("systemctl is-enabled nova-director")[1] == "disabled"
    assert main_pid(debian, "nova-director") == 0
    conffiles = debian.run(f"dpkg-query -W -f '${{Conffiles}}\\n' {PACKAGES}").split()[::2]
    assert sorted(conffiles) == [
        "/etc/init.d/novad", "/etc/logrotate.d/novad", "/etc/nova/nova-director.yaml",
        "/etc/nova/novad.yaml", "/etc/nova/policy.yaml"]
    assert debian.run("stat -c %a /etc/nova/secrets /var/lib/nova").split() == ["700", "700"]


def test_the_sample_policy_runs_a_workload(debian):
    debian.write("/srv/www/index.html", "hello\n")
    debian.run("novactl run -d --name a -v /srv/www:/www:ro service-a -- "
               "busybox httpd -f -p 8080 -h /www")
    debian.wait_for("novactl endpoints | grep READY")
    assert (call(debian), call(debian, "-X DELETE")) == ("200", "403")


def test_bash_finds_the_completion(debian):
    debian.write("/srv/complete", """. /usr/share/bash-completion/bash_completion
        __load_completion novactl
        COMP_WORDS=(novactl stop '') COMP_CWORD=2
        _novactl novactl '' stop
        echo "${COMPREPLY[*]}"
    """)
    assert debian.run("bash /srv/complete") == "a"


def test_a_reload_takes_a_good_policy_and_refuses_a_bad_one(debian):
    first = main_pid(debian)
    assert call(debian, "-X POST") == "403"
    debian.run(r"""sed -i 's/methods: \[GET\]/methods: [GET, POST]/' /etc/nova/policy.yaml
        systemctl reload novad
        cp /etc/nova/policy.yaml /srv/policy.yaml; echo 'rulez: []' >>/etc/nova/policy.yaml""")
    assert debian.attempt("systemctl reload novad")[0] != 0
    debian.wait_for("journalctl -u novad | grep 'policy.yaml:.*rulez'")
    debian.run("cp /srv/policy.yaml /etc/nova/policy.yaml")
    assert call(debian, "-X POST") == "501"  # from the server, which takes none
    assert main_pid(debian) == first


def test_rotation_under_load_loses_no_audit_line(debian):
    count = f"zcat -f {AUDIT}* | grep '\"egress\"' | grep '\"status\":200' | grep -vc '\"open\"'"
    before = int(debian.run(count))
    with load(debian) as statuses:
        for _ in range(2):
            debian.run("logrotate --force /etc/logrotate.d/novad")
            debian.wait_for(f"[ -s {AUDIT} ]")
    assert set(statuses) == {"200 0"}
    debian.wait_for(f"[ $({count}) -eq {before + len(statuses)} ]")
    assert debian.run(f"stat -c %a {AUDIT} {AUDIT}.1 {AUDIT}.2.gz").split() == ["640"] * 3


def test_the_director_runs_under_its_unit(debian):
    debian.run("systemctl enable --now nova-director")
    first = main_pid(debian, "nova-director")
    debian.run("systemctl reload nova-director")
    assert "default" in debian.run(f"{CLIENT} novactl get projects")
    assert main_pid(debian, "nova-director") == first


def test_an_upgrade_under_load_fails_no_request(debian):
    node, director = main_pid(debian), main_pid(debian, "nova-director")
    # The clients would starve the unpacking of the guest's kernel, which no request touches.
    debian.run("dpkg --unpack /mnt/next/nova-runtime-guest_*.deb")
    with load(debian) as statuses:
        output = debian.run("""cd /mnt/next
            dpkg --unpack novactl_*.deb nova-runtime_*.deb nova-director_*.deb
            dpkg --configure --pending""")
        debian.wait_for("[ $(pgrep -cx nova-keeper) -eq 1 ]")
    assert "warning" not in output.lower()
    assert set(statuses) == {"200 0"}
    assert debian.run("dpkg-query -W nova-runtime").endswith("+next")
    assert (main_pid(debian), stale_programs(debian)) == (node, "")
    assert main_pid(debian, "nova-director") not in (0, director)
    debian.run("cmp /srv/policy.yaml /etc/nova/policy.yaml")


def test_an_upgrade_that_cannot_take_over_leaves_the_old_node_serving(debian):
    output = debian.run(f"""echo 'rulez: []' >>/etc/nova/policy.yaml
        {APT} install --reinstall /mnt/next/nova-runtime_*.deb
        cp /srv/policy.yaml /etc/nova/policy.yaml""")
    assert "rulez" in output and "the old novad still runs" in output
    assert call(debian) == "200" and stale_programs(debian)
    debian.run("novactl upgrade")
    debian.wait_for("[ $(pgrep -cx nova-keeper) -eq 1 ]")
    assert stale_programs(debian) == ""


def test_systemd_restarts_a_killed_node_and_its_pods_serve_on(debian):
    first = main_pid(debian)
    debian.run(f"kill -KILL {first}")
    debian.wait_for("novactl status; novactl endpoints | grep READY")
    assert main_pid(debian) != first
    assert call(debian) == "200"


def test_the_watchdog_spares_a_healthy_node_and_replaces_one_that_hangs(debian):
    debian.write(f"{DROP_INS}/watchdog.conf", "[Service]\nWatchdogSec=2s\n")
    assert debian.run("systemctl show --value -p WatchdogUSec novad") == "30s"
    debian.run("systemctl daemon-reload; systemctl restart novad")
    first = main_pid(debian)
    debian.run("novactl upgrade; sleep 5")
    assert main_pid(debian) == first
    debian.run(f"rm -r {DROP_INS}; kill -STOP {first}")
    debian.wait_for(f"[ ! -d /proc/{first} ]; novactl status")
    debian.run("systemctl daemon-reload; systemctl restart novad")
    debian.wait_for("novactl endpoints | grep READY")


def test_a_microvm_boots_from_the_packaged_image(debian):
    assert call(debian, sandbox="vm") == "200"


def test_placed_pods_run_with_their_drop_in_and_outlive_a_restart(debian):
    debian.run(f"""novactl stop a; systemctl stop novad; {CLIENT}
        cp $NOVA_CA_FILE /etc/nova/director.crt; mkdir /etc/nova/secrets/director
        novactl token create node:node-1 >/etc/nova/secrets/director/token""")
    debian.write("/etc/nova/novad.yaml", MEMBER)
    assert diagnosis(debian, "unit-placed") == "missing"
    restart_with(debian, "placed.conf")
    assert diagnosis(debian, "unit-placed") == "ok"
    apply(debian, SHOP % {"suffix": "", "vpc": ""})
    assert_rule_holds(debian)
    server = debian.run("pgrep -xo busybox")
    debian.run("systemctl restart novad")
    assert_rule_holds(debian)
    assert debian.run("pgrep -xo busybox") == server
    debian.run(f"{CLIENT} novactl delete -f /srv/objects.yaml -n default/default")
    debian.wait_for("! pgrep -x novactl")


def test_a_vpc_stands_with_its_drop_in_and_its_router_outlives_the_node(debian):
    debian.run("""systemctl start openvswitch-switch; ovs-vsctl add-br br-ex
        ip address add 203.0.113.1/24 dev br-ex; ip link set br-ex up
        ip link add underlay type dummy; ip address add 10.62.0.1/24 dev underlay
        ip link set underlay up""")
    debian.write("/etc/nova/novad.yaml",
                 MEMBER + "vpc: { underlay: 10.62.0.1, uplink_bridge: br-ex }\n")
    assert diagnosis(debian, "unit-vpc") == "missing"
    restart_with(debian, "vpc.conf")
    assert diagnosis(debian, "unit-vpc") == "ok"
    apply(debian, POOL, options="")
    apply(debian, NETWORK)
    debian.wait_for("novactl networks | grep Ready; pgrep -x nova-metadata")
    network, = json.loads(debian.run("novactl networks --json"))
    assert {each["phase"] for each in network["objects"]} == {"Ready"}
    debian.wait_for("busybox ping -c 1 -W 1 203.0.113.2")
    debian.run("systemctl stop novad; busybox ping -c 1 203.0.113.2")


def test_pods_join_a_vpc_with_both_drop_ins(debian):
    restart_with(debian, "placed.conf", "vpc.conf")
    apply(debian, SHOP % {"suffix": "-2", "vpc": "vpc: { name: shop, securityGroups: [web] }"})
    assert_rule_holds(debian, "-2")
    assert debian.run("novactl endpoints").count("10.42.1.") == 2


def test_removal_stops_everything_and_keeps_the_settings_and_state(debian):
    assert "warning" not in debian.run(f"{APT} remove {PACKAGES}").lower()
    debian.wait_for("! pgrep -l 'nova|busybox'")
    debian.run("ls /etc/nova/novad.yaml /var/lib/nova/node.pem /var/lib/nova-director/director.db")
    assert debian.run("logrotate --force /etc/logrotate.d/novad") == ""


def test_a_purge_leaves_only_what_the_operator_made(debian):
    debian.run(f"{APT} purge nova-runtime nova-director")
    added = debian.run(f"{PATHS} | comm -13 /srv/before - | grep -v openvswitch").split()
    assert set(added) == {
        "/etc/nova", "/etc/nova/director.crt", "/etc/nova/secrets", "/etc/nova/secrets/director",
        "/etc/nova/secrets/director/token", DROP_INS, f"{DROP_INS}/placed.conf",
        f"{DROP_INS}/vpc.conf"}
    assert debian.run(f"{PATHS} | comm -23 /srv/before -") == ""
    assert "nova" not in debian.run("""ls /run /sys/fs/bpf; cat /proc/mounts; dpkg -l
        systemctl list-unit-files; find /sys/fs/cgroup -type d""")
