"""Three networks with the same addresses, and the rule that allows each call; "" for none."""

NETWORKS = """
workloads:
  - { name: host, ip: 10.1.0.2, ports: [{ port: 80, mode: tcp }] }
  - { name: red, network: 7, addresses: [10.1.0.3], ports: [{ port: 80, mode: tcp }] }
  - { name: red-x, network: 7, addresses: [10.1.0.2] }
  - { name: blue, network: 8, addresses: [10.1.0.3], ports: [{ port: 80, mode: tcp }] }
  - { name: blue-x, network: 8, learn: true }
rules:
  - { id: pods, from: { labels: {} }, to: { labels: {}, port: 80 } }
  - { id: out, from: { labels: {} }, to: { cidr: 10.1.0.0/16, port: 80 } }
  - { id: named, from: { labels: {} }, to: { external: a.test, port: 80 } }
  - { id: vms, from: { cidr: 10.1.0.0/16 }, to: { workload: blue, port: 80 } }
"""


def _out(source, host, **more):
    return {"source": source, "dest_host": host, "dest_port": 80, **more}


def _in(target, **caller):
    return {"target": target, "port": 80, **caller}


NETWORK_CALLS = [
    (_out("red-x", "red"), "pods"),
    (_out("red-x", "blue"), ""),
    (_out("red-x", "host"), ""),
    (_out("host", "red"), ""),
    (_out("blue-x", "red"), ""),
    (_out("red-x", "10.1.0.3"), "pods"),
    (_out("blue-x", "10.1.0.3"), "pods"),
    (_out("blue-x", "10.1.0.2"), "out"),
    (_out("host", "10.1.0.3"), "out"),
    (_out("blue", "a.test", dest_ip="10.1.0.2"), "named"),
    (_out("red", "a.test", dest_ip="10.1.0.2"), ""),
    (_in("red", peer="red-x"), "pods"),
    (_in("red", peer="blue-x"), ""),
    (_in("red", src_ip="10.1.0.2"), "pods"),
    (_in("red", src_ip="10.1.0.4"), ""),
    (_in("blue", src_ip="10.1.0.2"), "vms"),
    (_in("blue", peer="red-x", src_ip="10.1.0.2"), ""),
]
