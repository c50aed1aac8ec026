"""What the egress filter adds to a container's packets, as policies are added. No peer takes part.

Each count of policies has a container of its own. They take short turns, and the median counts.
"""

import itertools
import socket
import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack

from harness import OUTSIDE, Network
from harness.container import Container, Filter, only, runtime_policy
from harness.kernel import private_bpffs
from harness.program import require

MEASURES = ("packet",)
POLICIES = (0, 1, 50)
VALUES = 20  # prefixes in each policy, and as many names
TURN = 16  # so few that most turns are not preempted
QUIC = b"\xc3\0\0\0\1\x08" + bytes(58)
QUESTION = b"\0\1\1\0\0\1\0\0\0\0\0\0\3api\7example\4test\0\0\1\0\1"

Act = Callable[[], object]


def policy(number: int) -> str:
    prefixes = (f"10.{number}.{each}.0/24" for each in range(VALUES))
    names = (f"h{each}.p{number}.test" for each in range(VALUES))
    return runtime_policy(name=f"p{number}", network=only(OUTSIDE, *prefixes, *names),
                          protocol=only("http/1.1", "quic", "dns", "tls/h2"))


def stand(stack: ExitStack, count: int) -> dict[str, Act]:
    pod = stack.enter_context(Container(stack.enter_context(Network())))
    if count > 0:
        stack.enter_context(Filter(pod)).apply(*map(policy, range(count)))
    listener = stack.enter_context(socket.create_server((OUTSIDE, 80)))
    for port in 53, 443:  # nobody reads these, so what they cannot hold is dropped in silence
        stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)).bind((OUTSIDE, port))
    stream, flow, roamer = pod.connect(OUTSIDE, 80), pod.udp(), pod.udp()
    peer = stack.enter_context(listener.accept()[0])
    for each in stream, flow, roamer:
        each.settimeout(None)
    stream.sendall(b"GET /")
    peer.recv(5)
    ports = itertools.cycle(range(1024, 65536))
    try:
        denied = flow.sendto(QUIC, ("198.51.100.20", 443)) == 0
    except PermissionError:
        denied = True
    require(denied == (count > 0), f"a wrong verdict under {count} policies")
    return {
        "UDP datagram": lambda: flow.sendto(QUIC, (OUTSIDE, 443)),
        "TCP round trip": lambda: (stream.send(b"?"), peer.recv(1),
                                   peer.send(b"!"), stream.recv(1)),
        "First datagram of a flow": lambda: roamer.sendto(QUIC, (OUTSIDE, next(ports))),
        "DNS question": lambda: flow.sendto(QUESTION, (OUTSIDE, 53)),
    }


def take_turn(act: Act) -> float:
    start = time.perf_counter_ns()
    for _ in range(TURN):
        act()
    return (time.perf_counter_ns() - start) / TURN


def measure(chosen: list[str], options: Namespace) -> None:
    with private_bpffs(), ExitStack() as stack:
        pods = [stand(stack, count) for count in POLICIES]
        print(f"\n{'Egress filter: ns, by policies':32}{POLICIES[0]:10}"
              + "".join(f"{f'added by {count}':>14}" for count in POLICIES[1:]))
        for title in pods[0]:
            turns: list[list[float]] = []
            end = time.monotonic() + options.seconds
            while time.monotonic() < end:
                turns.append([take_turn(acts[title]) for acts in pods])
            added = (statistics.median(turn[index] - turn[0] for turn in turns)
                     for index in range(1, len(pods)))
            print(f"{title:32}{statistics.median(turn[0] for turn in turns):10,.0f}"
                  + "".join(f"{figure:14,.0f}" for figure in added), flush=True)
