"""One microVM on real vhost-vsock. It is emulated within an emulation, so it does little."""

import socket

from harness import PATIENCE, connect, process, wait_for
from harness.rings import DATA, PORT_BASE, Driver

NODE = {
    "policy": """
workloads:
  - name: db
    tenant: t
    ports: [{ name: sql, port: 5432, target_port: 8080, mode: tcp, protocol: tcp }]
rules:
  - { id: db-in, from: { cidr: 203.0.113.0/24 }, to: { workload: db, port: sql } }
  - { id: db-out, from: { workload: db }, to: { external: far.test, port: 7000 } }
""",
    "vm": {"accel": "tcg", "vsock": "vhost", "memory": "160M"},
    "dns": {"hosts": {"far.test": "198.51.100.10"}},
    "timeouts": {"health_interval": "1h", "connect": "200s", "handshake": "200s"},
}
APP = ["sh", "-c", "unshare -U; exec socat -t 600 TCP-LISTEN:8080,fork TCP:far.test:7000"]


def test_a_vm_takes_and_makes_calls_and_nobody_else_gets_in(node, network):
    heard = set()

    def answer(wire):
        question = wire.read_to_end()
        heard.add(question)
        wire.send(b"answer to " + question).finish()
    network.server(answer, port=7000)
    db = node.start_pod("db", *APP, flags=["--sandbox", "vm"], state=None)
    # Asking novactl again and again would take the only processor from the boot.
    wait_for(lambda: heard or db.process.poll() is not None, "a health check", 3 * PATIENCE)
    cid = db.wait_state("READY").endpoint()["vsock_cid"]
    assert not any("nova-vsock" in process.read(pid, "comm")
                   for pid in process.descendants(db.process.pid))

    with connect(db.ip, 5432, source="203.0.113.9") as caller:
        caller.send("question").finish()
        assert caller.read_to_end() == b"answer to question"
    assert node.wait_audit(direction="egress", rule="db-out")["pod"] == db.name
    assert node.wait_audit(direction="syscall", syscall="unshare")["pod"] == db.name

    for greeting in b"intruder\n", b"TOKEN " + b"0" * 32 + b"\nintruder":
        with socket.socket(socket.AF_VSOCK) as local:
            local.settimeout(PATIENCE)
            local.connect((cid, PORT_BASE + 8080))
            local.sendall(greeting)
            assert local.recv(99) == b""
    with Driver(cid=3) as stranger:
        stream = stranger.on_vhost().connect()
        stream.tell(DATA, b"CONNECT far.test:7000 HTTP/1.1\r\nHost: far.test:7000\r\n\r\nintruder")
        assert stream.read_all() == b""
    wait_for(lambda: "from CID 3: no endpoint has that CID" in node.log())
    assert heard == {b"", b"question"}, "only health checks and the caller reached the app"
