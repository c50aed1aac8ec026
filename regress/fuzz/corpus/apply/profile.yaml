version: 1
workload: web
tenant: prod
image: sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef
allow: [read, write]
