# See novad.yaml(5). Every key is optional, and relative paths start at this file's folder.
# After a change: novad -n, then novactl reload.

policy: policy.yaml                 # a file, or a folder of them
                                    # (or signed, under "bundle": see nova-bundle(7),
                                    # or from a "director": see nova-liaison(8))
secrets_dir: secrets                # TENANT/NAME, a file each
sandbox: namespace                  # for novactl run; "vm" gives each pod a kernel of its own
# vm: { accel: auto, memory: 512m, cpus: 1 }
# vpc: { underlay: 192.0.2.11 }     # with a director: see nova-vpc(7)

# The defaults:
#trust_domain: nova.internal
#state_dir: /var/lib/nova
#run_dir: /run/nova
#audit_log: /var/log/nova/audit.jsonl
#upstream_ca: /etc/ssl/certs/ca-certificates.crt
#workers: 2
#certificate_lifetime: 1h
#timeouts: { connect: 10s, idle: 1h, drain: 30s }

# Examples:
#node: node-1
#metrics: 127.0.0.1:9464            # /metrics and /healthz
#vsock_dir: /srv/jailer             # the sockets of your own VMs; see nova-endpoint(5)
#control_group: adm                 # may read status, endpoints and policy
#dns:
#  servers: [10.64.0.2]             # in place of resolv.conf
#  hosts: { api.example.com: 198.51.100.10 }
#network: { subnet: 10.64.3.0/26 }  # in place of 127.77.0.0/16
#ca: operator                       # nodes under one root: see nova-network(7)
#profiles:                          # syscall profiles: see nova-syscalls(7)
#  keys: [owner.pub]
#  require: true
#runtime:                           # runtime policies: see nova-runtimepolicy(5)
#  hooks: auto                      # or lsm, fmod_ret, none
#  fetch: [feeds.example.com]       # the hosts that http.get may call
#  push: { target: collector.example.com:9443 }   # see nova-push(7)
#upstream_proxy: { url: "http://proxy.corp.example:3128", bypass: [corp.example] }
