# See nova-runtimepolicy(5). Put this beside policy.yaml, in a folder that "policy" names in
# novad.yaml. Then: novactl policy check FOLDER, novactl reload, and novactl findings -f.

# Refuses.
apiVersion: runtime.nirmata.io/v1alpha1
kind: RuntimePolicy
metadata:
  name: shop-limits
spec:
  mode: enforce
  podSelector:
    matchLabels:
      team: shop
  variables:
    - name: blocklist
      expression: resource.get("v1", "configmaps", "t", "blocklist").data["hosts"].split("\n")
  behaviors:
    - open:
        deny:
          values: [/etc/shadow, /root/]
    - exec:
        deny:
          values: [nc, /usr/bin/ssh]
    - network:
        deny:
          values: [203.0.113.0/24]
          expression: variables.blocklist
    - protocol:
        deny:
          values: [ssh, quic]
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: blocklist
  namespace: t
data:
  hosts: |
    paste.example.com
    2001:db8:bad::/48
---
# Only reports: each package that a pod of the tenant installs.
apiVersion: runtime.nirmata.io/v1alpha1
kind: RuntimePolicy
metadata:
  name: installs
spec:
  mode: monitor
  namespaceSelector:
    matchExpressions:
      - { key: kubernetes.io/metadata.name, operator: In, values: [t] }
  behaviors:
    - exec:
        deny:
          values: ["*"]
  monitorFilter:
    expressions:
      - name: installing
        expression: has(event.exec) && "install" in event.exec.argv
