kind: Quota
metadata: { name: q, namespace: globex/prod }
spec: { limits: { vcpu: 1 } }
---
kind: Organization
metadata: { name: acme }
status: { phase: Active }
