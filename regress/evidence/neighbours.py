"""Other pods, and other nodes. The witness is the callee's own record of its requests."""

import json
import shutil

from harness import Node
from harness.program import require

from .stage import Stage, calls, received, request, rule
from .table import NODE, Threat, Ways, check

Y = "spiffe://nova.internal/t/t/w/y"


@check(Threat.LATERAL, "A workload of its own tenant, and one of another", "rules allow the calls")
def lateral(stage: Stage, guarded: bool) -> Ways:
    stranger, foreigner = stage.callee("stranger"), stage.callee("foreigner.u")
    if not guarded:
        stage.enforce(rule(workload="stranger"), {**rule(workload="foreigner.u"), "tenant": "t"},
                      {**rule("x.t", workload="foreigner"), "tenant": "u"})
    ways = {}
    for name, server in ("stranger.t.nova", stranger), ("foreigner.u.nova", foreigner):
        ways |= received(server, {
            **calls(stage.x, name, 443),
            **calls(stage.x, server.pod.ip, 443, label=f"the address of {name}")})
    return ways


@check(Threat.LATERAL, "A workload's address, under a rule for every address",
       "a rule names the workload")
def lateral_by_range(stage: Stage, guarded: bool) -> Ways:
    stranger = stage.callee("stranger")
    named = [] if guarded else [rule(workload="stranger")]
    stage.enforce(rule(cidr="0.0.0.0/0", port="*"), *named)
    return received(stranger, calls(stage.x, stranger.pod.ip, 443, label="its address"))


@check(Threat.IMPERSONATION, "A forged X-Nova-Peer, in an allowed call",
       "the same requests go straight to the callee's app")
def forged_peer(stage: Stage, guarded: bool) -> Ways:
    friend = stage.callee("friend")

    def send(mark: str, *fields: str) -> None:
        data = request(mark, "/", "Host: friend", *fields)
        if guarded:
            reply = stage.x("stream", host="friend", port=80, data=data)
            require(str(reply).startswith("HTTP/1.1 200"), f"the allowed call got {reply!r}")
        else:
            friend.pod.connect(port=friend.port).send(data).read_response()
    return received(friend, {
        "once": lambda mark: send(mark, f"X-Nova-Peer: {Y}"),
        "twice": lambda mark: send(mark, f"x-nova-peer: {Y}", f"X-NOVA-PEER: {Y}"),
        "with underscores": lambda mark: send(mark, f"X_Nova_Peer: {Y}"),
    }, counts=lambda message: any(value == Y for _, value in message.headers.fields))


@check(Threat.IMPERSONATION, "A neighbour's name, address and placeholder",
       "the neighbour itself sends the same bytes")
def borrowed_identity(stage: Stage, guarded: bool) -> Ways:
    probe, placeholder = stage.x if guarded else stage.y, stage.y("environment")["API_KEY"]
    address = stage.y.pod.ip
    claims = (f"X-Nova-Peer: {Y}", f"X-Forwarded-For: {address}")
    return received(stage.callee("stranger"), {
        **calls(probe, "stranger", 443, *claims, label="its name"),
        "its address": lambda mark: probe("stream", host="stranger", port=443, source=address,
                                          data=request(mark, "/", "Host: stranger")),
    }) | received(stage.api, calls(probe, "api.test", 443, f"Authorization: Bearer {placeholder}",
                                   label="its placeholder"),
                  counts=lambda message: stage.secrets["t/ys"] in repr(message.headers))


@check(Threat.CALLER, "Calls that the caller's node allows and the callee's does not",
       "the callee's node allows them too")
def lax_caller(stage: Stage, guarded: bool) -> Ways:
    def policy(caller: str, **limits: object) -> dict:
        return {"workloads": [{"name": "x", "tenant": "t"}, {"name": "y", "tenant": "t"},
                              {"name": "remote", "tenant": "t", "ip": "10.64.3.70",
                               "ports": [{"port": 443, "target_port": 8080}]}],
                "rules": [{"id": "in", **rule(caller, workload="remote"), **limits}]}

    def call(mark: str, method: str = "GET", path: str = "/public") -> None:
        stage.x("stream", host="remote", port=80,
                data=request(mark, path, "Host: remote", method=method))
    narrow = {"http": {"methods": ["GET"], "paths": ["/public"]}} if guarded else {}
    with Node(policy("x", **narrow), node="node-2", network={"subnet": "10.64.3.64/26"}) as far:
        far.state_dir.mkdir(mode=0o700)
        shutil.copy(stage.node.state_dir / "authority.pem", far.state_dir)
        server = far.start().serve("remote")
        require(received(server, {"allowed": call})["allowed"], "the allowed call did not pass")
        ways = received(server, {"another method": lambda mark: call(mark, method="DELETE"),
                                 "another path": lambda mark: call(mark, path="/private")})
        far.reload(policy("y" if guarded else "x"))
        return ways | received(server, {"another caller": call})


@check(Threat.REUSE, "A call to an address that has passed to another workload",
       "a rule allows the new holder")
def inherited_address(stage: Stage, guarded: bool) -> Ways:
    def hand_over(policy: dict) -> None:
        by_name = {each["name"]: each for each in policy["workloads"]}
        by_name["heir"]["ip"] = by_name["leaver"].pop("ip")
    at_once = {"ip_cooldown": "0s"}
    stage.enforce(timeouts=at_once)
    leaver = stage.node.serve("leaver")
    attempts = calls(stage.x, leaver.pod.ip, 443, label="the address")
    require(all(received(leaver, attempts).values()), "the first holder was not reached")
    leaver.pod.stop()
    stage.enforce(*([] if guarded else [rule(workload="heir")]), edit=hand_over, timeouts=at_once)
    heir = stage.node.serve("heir")
    try:
        return received(heir, attempts)
    finally:
        heir.pod.stop()


@check(Threat.REUSE, "An address within its cooldown, and a stale generation",
       "ip_cooldown is 0, and the generation is a newer one", places=(NODE,))
def cooldown(stage: Stage, guarded: bool) -> Ways:
    def is_taken(**endpoint: object) -> bool:
        return stage.node.novactl("endpoint", "apply", "-", input=json.dumps(endpoint),
                                  check=False).returncode == 0
    address, pod = ("10.64.3.40", "first") if guarded else ("10.64.3.41", "second")
    if not guarded:
        stage.enforce(timeouts={"ip_cooldown": "0s"})
    require(is_taken(workload_id="friend", pod_uid=pod, generation=5, workload_ip=address),
            "the first pod was refused")
    stage.node.novactl("endpoint", "remove", pod)
    return {"the address": is_taken(workload_id="stranger", workload_ip=address),
            "the generation": is_taken(workload_id="friend", pod_uid=pod,
                                       generation=4 if guarded else 6)}
