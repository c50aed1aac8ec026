kind: Project
metadata: { name: test, namespace: acme, generation: 0, labels: { a: b }, annotations: { c: d } }
spec: { displayName: Test, requireProfiles: true }
---
kind: RoleBinding
metadata: { name: kim }
spec: { subject: user:kim, role: editor, scope: acme/test }
---
kind: Workload
metadata: { name: web, namespace: prod.acme }
spec: { image: app, replicas: 2, command: [sleep, 1], env: { A: 1 } }
