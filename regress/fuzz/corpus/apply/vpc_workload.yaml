- { kind: VPC, metadata: { name: v, namespace: acme/prod }, spec: { cidr: 10.1.0.0/16 } }
- { kind: Subnet, metadata: { name: s, namespace: acme/prod }, spec: { vpc: v, cidr: 10.1.0.0/24 } }
- kind: Workload
  metadata: { name: x, namespace: acme/prod }
  spec: { vpc: { name: v, subnet: s }, addresses: [10.1.0.9] }
- kind: Rule
  metadata: { name: r, namespace: acme/prod }
  spec: { from: { workload: x }, to: { cidr: [10.1.0.0/24, 10.1.9.0/24], port: 5432 } }
