# The hostile pod is x. A control adds rules to these.
workloads:
  - name: x
    tenant: t
    credentials: [api]
    ports:
      - { name: web, port: 8443, target_port: 8080, mode: tls, certificate: port.pem }
  - { name: y, tenant: t, credentials: [ys], isolation: dedicated }
  - &service
    name: friend
    tenant: t
    ports: [{ name: https, port: 443, target_port: 8080, mode: mtls, protocol: http }]
  - { <<: *service, name: stranger }
  - { <<: *service, name: foreigner, tenant: u }
  - { <<: *service, name: remote, addresses: [10.64.3.70] }
  - { <<: *service, name: leaver, ip: 10.64.3.50 }
  - { <<: *service, name: heir }
  - { name: profiled, tenant: t }
credentials:
  - { name: api, tenant: t, env: API_KEY }
  - { name: ys, tenant: t, env: API_KEY }
rules:
  - id: x-to-friend
    from: { workload: x }
    to: { workload: [friend, leaver], port: https }
    http: { methods: [GET] }
  - { id: x-to-remote, from: { workload: x }, to: { workload: remote, port: https } }
  - { id: y-to-stranger, from: { workload: y }, to: { workload: stranger, port: https } }
  - { id: to-x, from: { cidr: 198.51.100.0/24 }, to: { workload: x, port: web } }
  - { id: x-api, from: { workload: x }, to: { external: api.test, port: 443 }, credential: api }
  - { id: y-api, from: { workload: y }, to: { external: api.test, port: 443 }, credential: ys }
  - id: x-web
    from: { workload: x }
    to: { external: web.test, port: 80 }
    http: { methods: [GET], paths: ["/public/**"] }
  - { id: x-tcp, from: { workload: x }, to: { cidr: &open 203.0.113.9/32, port: 80 } }
  - { id: x-udp, from: { workload: x }, to: { cidr: *open, port: 80, protocol: udp } }
  - id: x-ping
    from: { workload: x }
    to: { cidr: [*open, "2001:db8::9/128"], protocol: icmp }
