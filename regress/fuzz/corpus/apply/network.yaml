kind: VPC
metadata: { name: shop, namespace: acme/prod }
spec: { cidr: 10.42.0.0/16, dns: [10.42.0.2] }
---
kind: Subnet
metadata: { name: front, namespace: acme/prod }
spec: { vpc: shop, cidr: 10.42.1.0/24 }
---
kind: SecurityGroup
metadata: { name: web, namespace: acme/prod }
spec:
  ingress:
    - { proto: tcp, ports: [80, 443], from: 0.0.0.0/0 }
    - { proto: udp, ports: [7000-7010], fromGroup: web }
---
kind: VirtualMachine
metadata: { name: web-1, namespace: acme/prod }
spec:
  networkInterfaces:
    - vpc: { name: shop, securityGroups: [web] }
---
kind: FloatingIP
metadata: { name: www }
spec: { pool: public, attachTo: { vm: db, interface: 1 } }
---
kind: VirtualMachine
metadata: { name: db }
spec:
  { vcpu: 2, hostname: db, sshKeys: [ssh-ed25519 AAAA], userData: x, networkInterfaces: [
      { mac: "52:54:00:00:00:01", vpc: { name: shop, address: 10.42.1.9 } },
      { vpc: { name: shop, subnet: front } } ] }
