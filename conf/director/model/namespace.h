/* Where an object lives: "" is the cluster, "org" an organisation, "org/project" a project. */
#ifndef CONF_DIRECTOR_MODEL_NAMESPACE_H
#define CONF_DIRECTOR_MODEL_NAMESPACE_H

#include "privsep/base.h"

#define NAMESPACE_SIZE TENANT_SIZE
#define NAMESPACE_ADVICE "ORG or ORG/PROJECT, each a name in lower case"

enum level {
	LEVEL_CLUSTER = 1,
	LEVEL_ORGANIZATION = 2,
	LEVEL_PROJECT = 4,
};

bool namespace_is_valid(const char *namespace);
enum level namespace_level(const char *namespace);
/* Is it "outer", or inside it? */
bool namespace_within(const char *namespace, const char *outer);
/* Each of these three returns the buffer that it has filled. The cluster's is always "". */
char *namespace_organization(const char *namespace, char organization[NAMESPACE_SIZE]);
char *namespace_parent(const char *namespace, char parent[NAMESPACE_SIZE]);
/* "org/project" gives "project.org". */
char *namespace_tenant(const char *namespace, char tenant[TENANT_SIZE]);
/* The reverse, where "project" alone is in that organisation. False if it is neither. */
bool namespace_of_tenant(
    const char *tenant, const char *organization, char namespace[NAMESPACE_SIZE]);

#endif
