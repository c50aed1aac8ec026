workloads:
  - &x { name: x, tenant: prod, labels: { team: shop }, credentials: [key] }
  - { <<: *x, name: a, ports: [{ name: https, port: 443 }] }
credentials: [{ name: key, env: KEY }]
---
- { id: r, from: { workload: x }, to: { workload: a, port: https }, http: { methods: [GET] } }
