/*
 * The tunable keys of nova-director.yaml(5), one to a line. "SECTION: { NAME: ... }" in the file is
 * director.config.SECTION_NAME here, and a reload changes it in place. Durations are in ms.
 *
 *   DURATION(section, name, default, least)        uint64_t
 *   NUMBER(section, name, default, least, most)    uint32_t
 *   FLAG(section, name, default)                   bool
 *   TEXT(section, name, default)                   char[HOST_SIZE]
 *
 * config.h and config.c include it, each with its own meaning for the four.
 */
/* clang-format off */

/* The store and the controller. */
DURATION(timeouts, database, 15000, 1000)
DURATION(timeouts, reconcile, 1000, 10)

/* The server and consoles. */
DURATION(timeouts, handshake, 10000, 100)
DURATION(timeouts, request, 60000, 100)
DURATION(timeouts, idle, 60000, 100)
DURATION(timeouts, recheck, 2000, 10)
NUMBER(server, connections, 4096, 1, 1000000)
NUMBER(server, subject_connections, 256, 1, 1000000)
NUMBER(server, strangers, 2048, 1, 1000000)
NUMBER(server, request_bytes, 16777216, 1024, 134217728)
NUMBER(server, rate, 500, 1, 1000000)
NUMBER(server, subscriptions, 256, 1, 10000)
DURATION(consoles, ticket, 300000, 100)
NUMBER(consoles, open, 64, 1, 1000000)

/* GraphQL. */
DURATION(timeouts, query, 2000, 1)

/* Tenancy. */
DURATION(tokens, lifetime, UINT64_C(90) * 86400000, 1000)
DURATION(tokens, longest, UINT64_C(366) * 86400000, 1000)
DURATION(tokens, join, 86400000, 1000)
DURATION(timeouts, task, 3600000, 10)
DURATION(keep, tasks, 86400000, 10)
DURATION(keep, records, UINT64_C(90) * 86400000, 10)
NUMBER(limits, objects, 10000, 1, 1000000)
NUMBER(limits, vpcs, 500, 0, 16777215)
NUMBER(limits, floating_ips, 500, 0, 16777215)

/* Nodes' sessions and certificates. */
DURATION(nodes, heartbeat, 2000, 20)
DURATION(nodes, lease, 15000, 100)
DURATION(nodes, greeting, 10000, 100)
DURATION(nodes, certificate_lifetime, 2592000000, 2000)
DURATION(nodes, pod_certificate_lifetime, 86400000, 2000)
NUMBER(nodes, sessions, 10000, 1, 1000000)
NUMBER(nodes, frame_rate, 1000, 1, 1000000)
NUMBER(nodes, certificate_rate, 50, 1, 100000)

/* Policy. */
NUMBER(gate, server_steps, 2000000, 1, 2000000000)
NUMBER(gate, steps, 2000000000, 1, 2000000000)
DURATION(gate, cpu_time, 120000, 1000)
DURATION(gate, keep, UINT64_C(30) * 86400000, 10)

/* Placement and the ledger. */
DURATION(placement, lost, 30000, 100)
DURATION(placement, margin, 5000, 100)
DURATION(placement, handover, 2000, 1)
NUMBER(ledger, days, 400, 1, 36500)

/* VPCs. */
NUMBER(vpc, vni_start, 10000, 1, 16777215)
NUMBER(vpc, vni_end, 42767, 1, 16777215)
TEXT(vpc, gateway_label, "nova.io/gateway")
TEXT(vpc, public_pool, "")

/* clang-format on */
