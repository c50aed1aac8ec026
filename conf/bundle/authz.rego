package nova.authz

import rego.v1

default allow := false
