/*
 * The tunable keys of nova-director.yaml(5), one to a line. "SECTION: { NAME: ... }" in the file is
 * director.config.SECTION_NAME here, and a reload changes it in place. Durations are in ms.
 *
 *   DURATION(section, name, default, least)        uint64_t
 *   NUMBER(section, name, default, least, most)    uint32_t
 *   FLAG(section, name, default)                   bool
 *
 * config.h and config.c include it, each with its own meaning for the three.
 */
/* clang-format off */

/* The store and the controller. */
DURATION(timeouts, database, 15000, 1000)
DURATION(timeouts, reconcile, 1000, 10)

/* The server and consoles. */

/* GraphQL. */

/* Tenancy. */

/* Nodes' sessions and certificates. */

/* Policy. */

/* Placement and the ledger. */

/* clang-format on */
