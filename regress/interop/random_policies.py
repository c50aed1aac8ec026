"""Seeded policies, and calls that only just meet or miss their rules.

Names come from small pools, so that rules overlap. A call starts as one that some rule speaks of,
and is then spelled in another way, moved a little, or broken.
"""

import ipaddress
import json
import random

NAMES = ["a", "b", "db", "web", "x"]
TENANTS = ["t", "u", "t.org"]
LABELS = [{}, {"team": "shop"}, {"team": "bank"}, {"tier": "1"}]
FORMS = ["{name}", "{name}.{tenant}", "{name}.{tenant}.nova", "{tenant}/{name}"]
NODES = ["one", "two"]
PORTS = {"http": 80, "https": 443, "admin": 8080, "raw": 5432}
HOSTS = ["api.example.com", "example.com", "*.example.com", "*.api.example.com", "*", "intranet"]
PREFIXES = ["10.0.0.0/8", "10.1.0.0/17", "198.51.100.0/24", "198.51.100.8/29", "0.0.0.0/0",
            "192.168.1.1/32", "2001:db8::/32", "fd00::/8", "::/0", "64:ff9b::/32", "2002::/15"]
OWNED = ["10.1.0.5", "10.1.0.6", "198.51.100.9", "2001:db8::9", "64:ff9b::a01:5"]
ADDRESSES = OWNED + [
    "10.1.127.255", "10.1.128.0", "198.51.100.7", "198.51.100.16", "203.0.113.1", "192.168.1.1",
    "100.64.0.1", "100.128.0.1", "127.0.0.1", "172.31.0.1", "172.32.0.1", "192.0.0.9",
    "192.88.99.1", "198.19.0.1", "240.0.0.1", "0.0.0.0", "169.254.7.7", "224.0.0.1",
    "255.255.255.255", "::", "::1", "fe80::1", "ff02::1", "fd00::1", "2001:db8::1", "2001:2::1",
    "4000::1"]
NOT_ADDRESSES = ["010.1.0.5", "10.1.0", "10.1.0.256", "167837701", "0x7f.0x1", "1::2::3", ":1::",
                 "1:2:3:4:5:6:7::8", "::1.2.3", "1.2.3.4::", "fe80::1%eth0", "12345::", "[]", ":::"]
METHODS = ["GET", "POST", "HEAD", "DELETE", "PROPFIND"]
PATHS = ["/", "/**", "/v1", "/v1/", "/v1/*", "/v1/**", "/v1/*/items", "/v1/admin", "/v1/admin/**",
         "/**/*.js", "/v1/**/a*b*", "/V1/Admin", "/v1/a%2Fb/*", "/v1/x;v=1/**", "/v1//a", "/v1/a.b",
         "/v1/caf\u00e9", "/v1/\u00c9*", "/v1/(a|b)+[c]$^", "/v1/a\\b", "/v1/%2a", "/v1/a b"]
SEGMENTS = ["v1", "admin", "42", "items", "a", "ab", "x.js", "", "\u00e9", "%C3%A9", "%ff", "a\nb"]
TRICKS = ["/..", "/.", "/../v1", "/x/..", "/%2e%2E", "/.%2e/admin", "/%2e", "/...", "/..%2e", "//",
          "//..", "/", "%2f", "%2F..", "\\", "\\..", "%5c..%5C", ";", ";x=1", "%3Bx", "/..;", "%",
          ";a%2f..", "/..%", "/..%2", "/..%20", "%25", "%00", "?q=/..", "#x", "/../../.."]
CERTIFICATE = {"uri": ["spiffe://partner/*", "spiffe://partner/**", "spiffe://partner/a"],
               "dns": ["a.partner.test", "*.partner.test", "*"],
               "cn": ["alice", "a*"], "ou": ["ops", "*s"]}
AUTHORITIES = ["partner", "other", "node"]
ISSUERS = ["https://one.test", "https://two.test"]
CLAIMS = {"sub": ["alice", "repo:*/**"], "scope": ["read", "w*"], "realm.roles": ["admin"],
          "level": ["3", "1.5", "1e+21"], "verified": ["true"]}
JUNK = [None, "", 0, 1.5, True, False, [], {}, ["a"], [1], "?", "a\u0000", "\\u0000", "\u212a"]


class Sample(random.Random):
    """One policy. Some of its rules may never match, and the caller drops those."""

    def __init__(self, seed):
        super().__init__(seed)
        self.tenants = TENANTS[:self.choice([1, 1, 2, 3])]
        free = self.sample(OWNED[:3], 3)
        self.workloads = [self.workload(name, tenant, free) for tenant in self.tenants
                          for name in self.sample(NAMES, self.randint(2, 3))]
        self.rules = []
        self.crowded = seed % 4 == 0
        make, counts = (self.crowd, [4, 10]) if self.crowded else (self.rule, [6, 12, 24])
        for number in self.sample(range(100), self.choice(counts)):
            self.rules.append({"id": f"r{number}", **make()})

    def chance(self, share):
        return self.random() < share

    def some(self, pool, most=2):
        return self.sample(list(pool), self.randint(1, min(most, len(pool))))

    def text(self):
        """YAML, with rule i on line i + 2."""
        head = {"workloads": self.workloads,
                "credentials": [{"name": "key", "tenant": tenant} for tenant in self.tenants],
                "authorities": [{"name": name, "file": "ca.crt"} for name in AUTHORITIES[:2]]}
        return "".join(["rules:\n", *(f"- {json.dumps(rule)}\n" for rule in self.rules),
                        f"--- {json.dumps(head)}\n"])

    # The policy.

    def workload(self, name, tenant, free):
        made = {"name": name, "tenant": tenant, "nodes": self.some(NODES, 1),
                "labels": {**self.choice(LABELS), **self.choice(LABELS)}, "ports": []}
        for port in self.some(PORTS, 4):
            made["ports"].append({
                "name": port, "port": PORTS[port] + self.chance(0.1),
                "mode": self.choice(["mtls", "mtls", "tls", "tls", "tcp"]),
                "protocol": self.choice(["http", "http", "http", "grpc", "tcp"])})
        if free and self.chance(0.2):
            made["ip"] = free.pop()
        if self.chance(0.3):
            made["addresses"] = self.some(OWNED)
        if self.chance(0.12):
            made["learn"] = True
        return made

    def selector(self, workload):
        if self.chance(0.6):
            return {"workload": workload["name"], "tenant": workload["tenant"]}
        return {"labels": {key: value for key, value in workload["labels"].items()
                           if self.chance(0.5)}, "tenant": workload["tenant"]}

    def outsider(self, mode):
        if mode == "mtls" and self.chance(0.85):
            return {"external_ca": self.choice(AUTHORITIES),
                    **{field: self.some(CERTIFICATE[field]) for field in CERTIFICATE
                       if self.chance(0.35)}}
        if self.chance(0.5):
            return {"cidr": self.choice(PREFIXES)}
        issuer = self.choice(ISSUERS)
        return {"jwt": {"issuer": issuer, "jwks": issuer + self.choice(["/a", "/b"]),
                        "audience": self.some(["shop", "api/*"]),
                        "claims": {name: self.some(CLAIMS[name]) for name in self.some(CLAIMS)}}}

    def inward(self):
        caller, callee = self.choice(self.workloads), self.choice(self.workloads)
        port = self.choice(callee["ports"])
        rule = {"tenant": self.choice([caller, callee])["tenant"], "from": self.selector(caller),
                "to": self.selector(callee)}
        if self.chance(0.15):
            rule["to"]["protocol"] = "icmp"
            return rule
        if self.chance(0.7):
            rule["to"]["port"] = port[self.choice(["name", "port"])]
        if self.chance(0.45):
            rule.update({"tenant": callee["tenant"], "from": self.outsider(port["mode"])})
        return rule

    def outward(self):
        caller = self.choice(self.workloads)
        to = self.choice([{"external": self.choice(HOSTS)}, {"external": self.choice(HOSTS)},
                          {"cidr": self.choice(PREFIXES)}, {"cidr": self.choice(PREFIXES)},
                          {"external": self.choice(ADDRESSES)}])
        if self.chance(0.2):
            to["protocol"] = self.choice(["udp", "icmp", "tcp"])
        if to.get("protocol") != "icmp" and self.chance(0.7):
            to["port"] = self.choice([80, 443, 443, 8080, "*"])
        if self.chance(0.25):
            to["allow_ips"] = self.some(PREFIXES)
        return {"tenant": caller["tenant"], "from": self.selector(caller), "to": to}

    def rule(self):
        if self.rules and self.chance(0.45):
            twin = self.choice(self.rules)
            rule = {key: twin[key] for key in ["tenant", "from", "to"]}
            if self.chance(0.3):
                rule["to"] = {key: value for key, value in rule["to"].items() if key != "port"}
            if self.chance(0.3):
                rule["tenant"] = rule["to"].get("tenant", rule["tenant"])
            rule["deny"] = self.chance(0.45)
        else:
            rule = self.inward() if self.chance(0.62) else self.outward()
            rule["deny"] = self.chance(0.12)
        rule["audit"] = self.chance(0.25)
        if rule["to"].get("protocol", "tcp") != "tcp":
            return rule
        if self.chance(0.75 if rule["deny"] else 0.5):
            rule["http"] = {key: self.some(pool, 3) for key, pool, share
                            in [("methods", METHODS, 0.4), ("paths", PATHS, 0.85)]
                            if self.chance(share)}
        if not rule["deny"] and rule["from"].get("tenant") == rule["tenant"] and self.chance(0.15):
            rule["credential"] = "key"
        return rule

    def crowd(self):
        """One of many rules for the same two parties, which differ in their paths."""
        caller, callee = self.workloads[:2]
        callee["ports"][0].update(protocol="http")
        ends = [{"external": HOSTS[0]}, {"workload": callee["name"], "tenant": callee["tenant"]}]
        return {"tenant": caller["tenant"], "deny": self.chance(0.3), "audit": self.chance(0.08),
                "from": {"workload": caller["name"], "tenant": caller["tenant"]},
                "to": ends[len(self.workloads) % 2],
                "http": {"paths": self.some(PATHS[2:]),
                         **({"methods": self.some(METHODS, 3)} if self.chance(0.2) else {})}}

    # The calls.

    def member(self, party):
        members = [each for each in self.workloads if each["tenant"] == party["tenant"]
                   and party.get("workload", each["name"]) == each["name"]
                   and party.get("labels", {}).items() <= each["labels"].items()]
        return self.choice(members if self.chance(0.93) else self.workloads)

    def spell_workload(self, workload):
        return self.choice(FORMS).format(**workload)

    def spell_address(self, text):
        address = ipaddress.ip_address(text)
        if self.chance(0.03):
            return self.choice(NOT_ADDRESSES)
        if address.version == 6:
            return self.choice([text, f"[{text}]", address.exploded.upper()])
        if self.chance(0.7):
            return text
        high, low = divmod(int(address), 65536)
        return self.choice([
            f"::ffff:{text}", f"::{text}", f"::ffff:0:{text}", f"64:ff9b::{high:x}:{low:x}",
            f"64:ff9b:1::{text}", f"64:ff9b:1:7::{text}", f"[2002:{high:x}:{low:x}::1]",
            f"64:ff9b:1:{high:x}:{low >> 8:x}:{(low & 255) << 8:x}::",
            f"2001:0:1:2:3:4:{high ^ 65535:x}:{low ^ 65535:x}"])

    def address_near(self, prefix):
        network = ipaddress.ip_network(prefix)
        inside = [each for each in ADDRESSES if ipaddress.ip_address(each) in network]
        return self.spell_address(self.choice(inside if inside and self.chance(0.8) else ADDRESSES))

    def fill(self, pattern):
        """Text that the pattern matches, as a rule."""
        depth = "".join("/" + self.choice(SEGMENTS) for _ in range(self.randint(0, 3)))
        pattern = pattern.replace("/**", depth)
        while "*" in pattern:
            pattern = pattern.replace("*", self.choice(SEGMENTS), 1)
        return pattern

    def bend(self, text):
        at = self.choice([len(text), self.randint(1, max(len(text), 1)),
                          *(i for i, each in enumerate(text) if each == "/")])
        escaped = "".join(f"%{byte:02X}" for byte in text[at - 1:at].encode())
        return self.choice([text[:at] + self.choice(TRICKS) + text[at:]] * 5 + [
            text.swapcase(), text[:-1], text + "x", text[:max(at - 1, 0)] + escaped + text[at:]])

    def near(self, patterns):
        text = self.fill(self.choice(patterns))
        return self.bend(text) if self.chance(0.15) else text

    def request(self, rule):
        if self.chance(0.15):
            return self.choice([{}, {}, {}, {"method": "CONNECT"}, {"method": "GET"},
                                {"method": "OPTIONS", "path": "*"}, {"path": "/v1"}])
        http = rule.get("http", {})
        method = self.choice(http.get("methods", METHODS))
        path = self.fill(self.choice(http.get("paths", PATHS))) or "/"
        for _ in range(self.choice([0, 0, 1, 1, 2]) + (self.crowded and self.chance(0.5))):
            path = self.bend(path)
        if not path.startswith("/") and self.chance(0.8):
            path = "/" + path
        if self.chance(0.05):
            path += self.choice(["/..", "/../..", "%2f..", "/..;"]) + self.fill(self.choice(PATHS))
        if self.chance(0.01):
            path += "/%2e%2e/;%2f%5c\\" + "a" * 6600
        return {"path": path,
                "method": self.choice([method] * 8 + [method.lower(), "HEAD", "PUT"])}

    def port_of(self, workload, to):
        ports = [each for each in workload["ports"]
                 if to.get("port") in (None, "*", each["name"], each["port"])]
        port = self.choice(ports if ports and self.chance(0.9) else workload["ports"])
        return self.choice([port["name"], port["port"], port["port"], str(port["port"]),
                            float(port["port"])])

    def egress(self, rule):
        to, source = rule["to"], self.member(rule["from"])
        call = {"direction": "egress", "source": self.spell_workload(source)}
        if self.chance(0.7):
            call["tenant"] = source["tenant"]
        if "tenant" in to:
            callee = self.member(to)
            owned = callee.get("addresses", []) + [callee[key] for key in ["ip"] if key in callee]
            call["dest_host"] = (
                self.spell_address(self.choice(owned)) if owned and self.chance(0.4) else
                self.choice(["{name}"] + ["{name}.{tenant}.nova"] * 3).format(**callee))
            call["dest_port"] = self.port_of(callee, to)
        else:
            call["dest_host"] = self.outside_host(to)
            call["dest_port"] = to.get("port", 443) if to.get("port") != "*" else 5432
        if self.chance(0.05 if self.crowded else 0.25):
            call["dest_port"] = self.choice([80, 80, 80, 443, 8080])
        if not self.crowded and self.chance(0.3):
            call["dest_ip"] = self.address_near(self.choice(to.get("allow_ips", PREFIXES)))
        if "protocol" in to or self.chance(0.08):
            call["protocol"] = self.choice([to.get("protocol", "UDP")] * 4 + ["udp", "icmp"])
        return call

    def outside_host(self, to):
        host = to.get("external")
        if self.crowded:
            return host
        if host not in HOSTS:
            return self.address_near(to.get("cidr", host))
        host = host.replace("*", self.choice(["a", "api", "db", "a.b", "x_y"]))
        return self.choice([host] * 12 + [host.upper() + ".", host + "..", "." + host, "x" + host,
                                          host.partition(".")[2], host + ".nova"])

    def token(self, jwt):
        audiences = jwt["audience"]
        claims = {"iss": self.choice([jwt["issuer"]] * 6 + ISSUERS),
                  "aud": self.choice([self.near(audiences), ["z", self.near(audiences)]])}
        for name, patterns in jwt["claims"].items():
            value = self.near(patterns)
            if name in ("level", "verified") and value in CLAIMS[name] and self.chance(0.7):
                value = json.loads(value)
            elif self.chance(0.3):
                value = self.choice([f"z  {value}", ["z", [value]], None])
            outer, _, inner = name.partition(".")
            claims.update({outer: {inner: value}} if inner and self.chance(0.7) else {name: value})
        return claims

    def certificate(self, party):
        call = {field: self.choice([self.near(party[field]), ["z", self.near(party[field])]])
                for field in CERTIFICATE if field in party}
        if isinstance(call.get("dns"), str) and self.chance(0.3):
            call["dns"] = call["dns"].upper() + "."
        if isinstance(call.get("uri"), str) and self.chance(0.5):
            call["peer"] = call.pop("uri")
        if party["external_ca"] == "node" and self.chance(0.4):
            call["peer"] = "spiffe://nova.internal/external/" + self.near(CERTIFICATE["cn"])
        elif self.chance(0.8):
            call["external_ca"] = self.choice([party["external_ca"]] * 4 + [
                self.choice(AUTHORITIES), self.some(AUTHORITIES), self.some(AUTHORITIES + ["no"])])
        return call

    def ingress(self, rule):
        party, target = rule["from"], self.member(rule["to"])
        call = {"direction": "ingress", "target": self.spell_workload(target),
                "port": self.port_of(target, rule["to"])}
        if self.chance(0.7):
            call["tenant"] = target["tenant"]
        if "cidr" in party or self.chance(0.5):
            call["src_ip"] = self.address_near(party.get("cidr", "0.0.0.0/0"))
        if "jwt" in party and self.chance(0.85):
            call["claims"] = self.token(party["jwt"])
        elif "external_ca" in party:
            call.update(self.certificate(party))
        elif "tenant" in party:
            peer = self.member(party)
            domain = self.choice(["nova.internal"] * 6 + ["...", "\u2026", "other.test"])
            call["peer"] = self.choice([self.spell_workload(peer)] + [
                f"spiffe://{domain}/t/{peer['tenant']}/w/{peer['name']}"] * 3)
            if "ip" in peer and self.chance(0.5):
                call["src_ip"] = self.spell_address(peer["ip"])
                del call["peer"]
        return call

    def call(self):
        rule = min(self.choices(self.rules, k=self.randint(1, 2)), key=lambda each: each["deny"])
        inward = "tenant" not in rule["from"] or (
            "tenant" in rule["to"] and "protocol" not in rule["to"] and self.chance(0.6))
        call = {**(self.ingress if inward else self.egress)(rule), **self.request(rule)}
        if self.chance(0.04):
            del call[self.choice(list(call))]
        elif self.chance(0.05):
            call[self.choice([*call, "claims", "cn", "external_ca"])] = self.choice(JUNK)
        return call
