"""nova-metadata alone. The test stands in for its engine, and for the switch that pins addresses.

Every client is given the test's address, METADATA, which exists only in the test's namespace.
"""

import contextlib
import fcntl
import ipaddress
import os
import socket
import subprocess

import botocore.utils
import pytest

from harness import BUILD, PATIENCE, connect, process, wait_for
from harness.cloud import METADATA, Machine
from monitor.protocol import Channel, encode, number

UID = 61998
WEB, DATABASE, STRANGER = "10.42.1.10", "10.42.1.11", "10.42.1.12"
KEYS = "ssh-ed25519 AAAAone ann@example\nssh-ed25519 AAAAtwo bob@example\n"
USER_DATA = "#cloud-config\nruncmd: [echo héllo]\n"
SECONDS = "X-aws-ec2-metadata-token-ttl-seconds"
SEALS = fcntl.F_SEAL_SEAL | fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | fcntl.F_SEAL_WRITE


def ip(text):
    return int(ipaddress.IPv4Address(text))


def mac_of(address):
    return b"\x52\x54" + socket.inet_aton(address)


def instance(address, name, user_data=""):
    return (ip(address), ip("10.42.1.1"), ip("10.42.1.0"), 24, mac_of(address), 1,
            f"i-{name}", name, "zone-1a", user_data, KEYS)


class Service(Machine):
    def start(self, network):
        subprocess.run(["ip", "link", "add", "guests", "type", "veth", "peer", "name", "vpc0",
                        "netns", self.path], pass_fds=[self.namespace.fileno()], check=True)
        network.ip(*(f"address add {each}/24 dev guests" for each in (WEB, DATABASE, STRANGER)),
                   "link set guests up", f"route add {METADATA} dev guests")
        self.ip(f"address add {METADATA} dev vpc0", "link set vpc0 up",
                "route add default dev vpc0")
        self.run("sysctl", "-qw", "net.ipv4.ip_unprivileged_port_start=0")
        near, far = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.engine = self.enter_context(Channel(near))
        with far, self.inside():
            self.process = self.enter_context(subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3<&0 </dev/null', "sh",
                 BUILD / "libexec/nova/nova-metadata", str(UID), "10042"], stdin=far))
        self.callback(self.process.kill)

    def publish(self, *instances):
        """Returns whether it took them."""
        network = (10042, 1450, ip(METADATA), ip("10.42.0.0"), 16, 1, ip("192.0.2.53"))
        with open(os.memfd_create("roster", os.MFD_ALLOW_SEALING), "wb", buffering=0) as file:
            file.write(encode("ROSTER_CONTENTS", *network, *sum(instances, ())))
            fcntl.fcntl(file, fcntl.F_ADD_SEALS, SEALS)
            reply = self.engine.exchange(encode("ROSTER_PUBLISH", 7), [file.fileno()])
        return reply == [number("ROSTER_APPLIED"), 7]


@pytest.fixture
def service(network):
    with Service() as made:
        made.start(network)
        assert made.publish(instance(WEB, "web", USER_DATA), instance(DATABASE, "database"))
        yield made
        assert made.process.poll() in (None, 0, 1), "the jail killed it"


def ask(source, method, path, *fields):
    with connect(METADATA, 80, source) as wire:
        return wire.ask(method, path, *fields)


def token_of(source):
    token = ask(source, "PUT", "/latest/api/token", f"{SECONDS}: 60").body.decode()
    return f"X-aws-ec2-metadata-token: {token}"


def test_curl_reads_its_own_metadata_with_a_token_and_nothing_without(service):
    def curl(path, *options):
        return subprocess.run(
            ["curl", "-s", "--interface", WEB, "-w", " %{http_code}", *options,
             f"http://{METADATA}/latest/{path}"], stdout=subprocess.PIPE, encoding="utf-8",
            timeout=PATIENCE, check=True).stdout.rsplit(" ", 1)

    token, _ = curl("api/token", "-X", "PUT", "-H", f"{SECONDS}: 21600")
    assert curl("user-data", "-H", f"X-aws-ec2-metadata-token: {token}") == [USER_DATA, "200"]
    assert curl("user-data")[1] == "401"


def test_botocore_finds_its_region_and_no_credentials(service):
    pointed = {"base_url": f"http://{METADATA}/", "env": {}, "timeout": PATIENCE}
    region = botocore.utils.InstanceMetadataRegionFetcher(**pointed)
    credentials = botocore.utils.InstanceMetadataFetcher(**pointed)
    assert region.get_base_url() == credentials.get_base_url() == pointed["base_url"]
    assert region.retrieve_region() == "zone-1"
    assert credentials.retrieve_iam_role_credentials() == {}


def test_the_port_says_who_is_asking_and_no_header_or_token_does(service):
    path, claim = "/latest/meta-data/instance-id", f"X-Forwarded-For: {WEB}"
    assert ask(DATABASE, "GET", path, token_of(DATABASE), claim).body == b"i-database"
    assert ask(DATABASE, "GET", path, token_of(WEB), claim).status == 401
    with connect(METADATA, 80, STRANGER) as wire:
        assert wire.read_to_end() == b""


def test_a_new_roster_keeps_tokens_but_not_those_of_an_address_that_changed_hands(service):
    path, tokens = "/latest/meta-data/hostname", {each: token_of(each) for each in (WEB, DATABASE)}
    with connect(METADATA, 80, WEB) as kept, connect(METADATA, 80, DATABASE) as ended:
        token_of(WEB)  # by now both have been accepted
        assert service.publish(instance(WEB, "web", "changed"), instance(DATABASE, "successor"))
        assert kept.ask("GET", "/latest/user-data", tokens[WEB]).body == b"changed"
        assert ended.read_to_end() == b""
    assert ask(DATABASE, "GET", path, tokens[DATABASE]).status == 401
    assert ask(DATABASE, "GET", path, token_of(DATABASE)).body == b"successor"


def test_a_port_that_hoards_connections_loses_only_its_own(service):
    with connect(METADATA, 80, DATABASE) as neighbour, contextlib.ExitStack() as stack:
        idle = [stack.enter_context(connect(METADATA, 80, WEB)) for _ in range(33)]
        assert idle[0].read_to_end() == b""
        for wire in (idle[1], neighbour):
            assert wire.ask("PUT", "/latest/api/token", f"{SECONDS}: 1").status == 200


def test_a_port_over_its_rate_is_told_so_and_its_neighbour_is_served(service):
    with contextlib.ExitStack() as stack:
        with process.stopped(service.process.pid):
            for _ in range(600):
                connect(METADATA, 80, WEB).close()
            late = [stack.enter_context(connect(METADATA, 80, WEB)) for _ in range(8)]
        assert 429 in {wire.ask("GET", "/").status for wire in late}
    assert ask(DATABASE, "GET", "/", token_of(DATABASE)).status == 200


def test_a_large_answer_reaches_a_client_that_has_half_closed(service):
    user_data = "0123456789abcdef" * 4096
    assert service.publish(instance(WEB, "web", user_data))
    token = token_of(WEB)
    with connect(METADATA, 80, WEB) as wire:
        wire.send(f"GET /latest/user-data HTTP/1.0\r\n{token}\r\n\r\n").finish()
        assert wire.read_response().body.decode() == user_data


def test_answers_cannot_be_routed_beyond_the_guest(service):
    with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_TCP) as packets:
        packets.settimeout(PATIENCE)
        token_of(WEB)
        while b"HTTP/1.1 200" not in (packet := packets.recv(1500)):
            pass
    assert packet[8] == 1


def test_dhcp_offers_a_port_its_own_address_and_never_another(service):
    def discover(transaction, address):
        return (b"\1\1\6\0" + transaction + bytes(20) + mac_of(address) + bytes(202)
                + b"\x63\x82\x53\x63\x35\1\1\xff")

    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as client:
        client.settimeout(PATIENCE)
        client.bind((DATABASE, 67))  # where the switch takes what it is to broadcast
        for request in (b"", discover(b"lied", WEB), discover(b"true", DATABASE)):
            client.sendto(request, (METADATA, 67))
        offer, server = client.recvfrom(1500)
    assert (server, offer[4:8], socket.inet_ntoa(offer[16:20])) == (
        (METADATA, 67), b"true", DATABASE)


def test_it_is_jailed_and_ends_with_its_engine(service):
    status = process.status(service.process.pid)
    assert set(status["Uid"].split()) == {str(UID)}
    assert (status["Seccomp"], status["NoNewPrivs"], int(status["CapBnd"], 16)) == ("2", "1", 0)
    service.engine.socket.close()
    assert service.process.wait(PATIENCE) == 0


def test_it_ends_with_its_device(service, network):
    network.ip("link delete guests")
    wait_for(lambda: service.process.poll() == 0, "nova-metadata to end")


def test_it_ends_rather_than_serve_a_roster_that_it_cannot_read(service):
    assert not service.publish(instance(WEB, "web"), instance(WEB, "twin"))
    assert service.process.wait(PATIENCE) == 1
