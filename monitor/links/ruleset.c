#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>
#include <netinet/ip_icmp.h>
#include <netinet/tcp.h>

#include <libnftnl/chain.h>
#include <libnftnl/expr.h>
#include <libnftnl/rule.h>

#include "monitor/links/kernel.h"
#include "monitor/links/ruleset.h"
#include "privsep/file.h"
#include "privsep/log.h"

#define TABLE "nova-vpc"
#define NAME_ATTRIBUTE NFTA_TABLE_NAME /* a chain and a rule name their table by the same */
#define WITNESS_MAX (16 << 20)
#define TYPE_ADDRESS 7 /* by which nft(8) knows how to print a set */
#define TCP_FLAGS_WORD 12

static struct buffer batch;
static uint8_t family;
static const char *chain_name;
static struct nftnl_rule *rule;

static void *
required(void *memory)
{
	if (memory == NULL)
		log_fatal("out of memory");
	return memory;
}

static struct nlmsghdr *
begin(uint16_t type, uint16_t flags, uint8_t of_family)
{
	return kernel_begin((uint16_t)(NFNL_SUBSYS_NFTABLES << 8 | type), flags,
	    &(struct nfgenmsg){ .nfgen_family = of_family }, sizeof(struct nfgenmsg));
}

static void
append(const struct nlmsghdr *request)
{
	buffer_append(&batch, request, request->nlmsg_len);
}

static void
append_bracket(uint16_t type)
{
	const struct nfgenmsg subsystem = { .res_id = htons(NFNL_SUBSYS_NFTABLES) };

	append(kernel_begin(type, 0, &subsystem, sizeof(subsystem)));
}

static struct nlmsghdr *
about_table(uint16_t type, uint16_t flags)
{
	struct nlmsghdr *request = begin(type, flags, family);

	mnl_attr_put_strz(request, NAME_ATTRIBUTE, TABLE);
	return request;
}

void
ruleset_begin(bool on_host)
{
	family = on_host ? NFPROTO_INET : NFPROTO_IPV4;
	buffer_free(&batch);
	append_bracket(NFNL_MSG_BATCH_BEGIN);
	/* Only a table that is there can be removed. */
	if (on_host)
		append(about_table(NFT_MSG_NEWTABLE, NLM_F_CREATE));
	append(on_host ? about_table(NFT_MSG_DELTABLE, 0)
	               : begin(NFT_MSG_DELTABLE, 0, NFPROTO_UNSPEC));
	append(about_table(NFT_MSG_NEWTABLE, NLM_F_CREATE));
}

void
ruleset_chain(const char *name, const char *type, uint32_t hook, int32_t priority, uint32_t policy)
{
	struct nftnl_chain *chain = required(nftnl_chain_alloc());
	struct nlmsghdr *request = begin(NFT_MSG_NEWCHAIN, NLM_F_CREATE, family);

	chain_name = name;
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TABLE, TABLE);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_NAME, name);
	nftnl_chain_set_str(chain, NFTNL_CHAIN_TYPE, type);
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_HOOKNUM, hook);
	nftnl_chain_set_s32(chain, NFTNL_CHAIN_PRIO, priority);
	nftnl_chain_set_u32(chain, NFTNL_CHAIN_POLICY, policy);
	nftnl_chain_nlmsg_build_payload(request, chain);
	nftnl_chain_free(chain);
	append(request);
}

/* The rule owns it. */
static struct nftnl_expr *
add(const char *name)
{
	struct nftnl_expr *expression = required(nftnl_expr_alloc(name));

	if (rule == NULL)
		rule = required(nftnl_rule_alloc());
	nftnl_rule_add_expr(rule, expression);
	return expression;
}

static void
compare(uint32_t operation, const void *value, uint32_t size)
{
	struct nftnl_expr *expression = add("cmp");

	nftnl_expr_set_u32(expression, NFTNL_EXPR_CMP_SREG, NFT_REG_1);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_CMP_OP, operation);
	nftnl_expr_set(expression, NFTNL_EXPR_CMP_DATA, value, size);
}

static void
mask(uint32_t bits)
{
	struct nftnl_expr *expression = add("bitwise");

	nftnl_expr_set_u32(expression, NFTNL_EXPR_BITWISE_SREG, NFT_REG_1);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_BITWISE_DREG, NFT_REG_1);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_BITWISE_LEN, sizeof(bits));
	nftnl_expr_set_u32(expression, NFTNL_EXPR_BITWISE_MASK, bits);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_BITWISE_XOR, 0);
}

static void
load(uint32_t header, uint32_t offset, uint32_t size)
{
	struct nftnl_expr *expression = add("payload");

	nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_DREG, NFT_REG_1);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_BASE, header);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_OFFSET, offset);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_PAYLOAD_LEN, size);
}

void
ruleset_match_meta(uint32_t key, const void *value, uint32_t size)
{
	struct nftnl_expr *expression = add("meta");

	nftnl_expr_set_u32(expression, NFTNL_EXPR_META_KEY, key);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_META_DREG, NFT_REG_1);
	compare(NFT_CMP_EQ, value, size);
}

void
ruleset_match_device(uint32_t key, const char *name)
{
	char padded[IFNAMSIZ] = "";

	memcpy(padded, name, strnlen(name, sizeof(padded) - 1));
	ruleset_match_meta(key, padded, sizeof(padded));
}

void
ruleset_match_range(enum ruleset_field field, struct overlay_range range, bool within)
{
	const uint32_t address = htonl(range.address);

	load(NFT_PAYLOAD_NETWORK_HEADER, field, sizeof(address));
	if (range.length < 32)
		mask(htonl(overlay_mask(range.length)));
	compare(within ? NFT_CMP_EQ : NFT_CMP_NEQ, &address, sizeof(address));
}

void
ruleset_match_connection(uint32_t key, uint32_t any_of)
{
	struct nftnl_expr *expression = add("ct");

	nftnl_expr_set_u32(expression, NFTNL_EXPR_CT_KEY, key);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_CT_DREG, NFT_REG_1);
	mask(any_of);
	compare(NFT_CMP_NEQ, &(uint32_t){ 0 }, sizeof(uint32_t));
}

void
ruleset_match_ping(void)
{
	ruleset_match_meta(NFT_META_L4PROTO, &(uint8_t){ IPPROTO_ICMP }, 1);
	load(NFT_PAYLOAD_TRANSPORT_HEADER, 0, 1);
	compare(NFT_CMP_EQ, &(uint8_t){ ICMP_ECHO }, 1);
}

void
ruleset_match_syn(void)
{
	ruleset_match_meta(NFT_META_L4PROTO, &(uint8_t){ IPPROTO_TCP }, 1);
	load(NFT_PAYLOAD_TRANSPORT_HEADER, TCP_FLAGS_WORD, sizeof(uint32_t));
	mask(htonl(TH_SYN << 16));
	compare(NFT_CMP_NEQ, &(uint32_t){ 0 }, sizeof(uint32_t));
}

static void
end_rule(void)
{
	struct nlmsghdr *request = begin(NFT_MSG_NEWRULE, NLM_F_CREATE | NLM_F_APPEND, family);

	nftnl_rule_set_str(rule, NFTNL_RULE_TABLE, TABLE);
	nftnl_rule_set_str(rule, NFTNL_RULE_CHAIN, chain_name);
	nftnl_rule_nlmsg_build_payload(request, rule);
	nftnl_rule_free(rule);
	rule = NULL;
	append(request);
}

void
ruleset_verdict(uint32_t verdict)
{
	struct nftnl_expr *expression = add("immediate");

	nftnl_expr_set_u32(expression, NFTNL_EXPR_IMM_DREG, NFT_REG_VERDICT);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_IMM_VERDICT, verdict);
	end_rule();
}

void
ruleset_translate(enum ruleset_field field, uint32_t address)
{
	struct nftnl_expr *expression = add("immediate");

	nftnl_expr_set_u32(expression, NFTNL_EXPR_IMM_DREG, NFT_REG_1);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_IMM_DATA, htonl(address));
	expression = add("nat");
	nftnl_expr_set_u32(
	    expression, NFTNL_EXPR_NAT_TYPE, field == RULESET_SOURCE ? NFT_NAT_SNAT : NFT_NAT_DNAT);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_NAT_FAMILY, NFPROTO_IPV4);
	nftnl_expr_set_u32(expression, NFTNL_EXPR_NAT_REG_ADDR_MIN, NFT_REG_1);
	end_rule();
}

void
ruleset_limit(const char *name, uint32_t rate)
{
	struct nlmsghdr *request = about_table(NFT_MSG_NEWSET, NLM_F_CREATE);
	struct nftnl_expr *limit = required(nftnl_expr_alloc("limit"));

	mnl_attr_put_strz(request, NFTA_SET_NAME, name);
	mnl_attr_put_u32(request, NFTA_SET_ID, 0);
	mnl_attr_put_u32(request, NFTA_SET_FLAGS, htonl(NFT_SET_EVAL));
	mnl_attr_put_u32(request, NFTA_SET_KEY_TYPE, htonl(TYPE_ADDRESS));
	mnl_attr_put_u32(request, NFTA_SET_KEY_LEN, htonl(sizeof(uint32_t)));
	append(request);

	nftnl_expr_set_u64(limit, NFTNL_EXPR_LIMIT_RATE, rate);
	nftnl_expr_set_u64(limit, NFTNL_EXPR_LIMIT_UNIT, 1);
	nftnl_expr_set_u32(limit, NFTNL_EXPR_LIMIT_BURST, rate * RULESET_BURST_SECONDS);
	nftnl_expr_set_u32(limit, NFTNL_EXPR_LIMIT_FLAGS, NFT_LIMIT_F_INV);
	load(NFT_PAYLOAD_NETWORK_HEADER, RULESET_SOURCE, sizeof(uint32_t));
	struct nftnl_expr *each = add("dynset");
	nftnl_expr_set_u32(each, NFTNL_EXPR_DYNSET_SREG_KEY, NFT_REG_1);
	nftnl_expr_set_u32(each, NFTNL_EXPR_DYNSET_OP, NFT_DYNSET_OP_ADD);
	nftnl_expr_set_str(each, NFTNL_EXPR_DYNSET_SET_NAME, name);
	nftnl_expr_add_expr(each, NFTNL_EXPR_DYNSET_EXPR, limit);
	ruleset_verdict(NF_DROP);
}

/* A table's handle is left out: it differs each time, and two novads may share the host's table. */
static void
add_listed(struct buffer *witness, const struct nlmsghdr *reply, bool is_table)
{
	const size_t fixed = sizeof(struct nfgenmsg);
	const char *end = mnl_nlmsg_get_payload_tail(reply);
	char table[sizeof(TABLE) + 1] = "";

	kernel_copy(kernel_find(reply, fixed, NAME_ATTRIBUTE), table, sizeof(table) - 1);
	if (family == NFPROTO_INET && strcmp(table, TABLE) != 0)
		return;
	for (const struct nlattr *each = mnl_nlmsg_get_payload_offset(reply, fixed);
	     mnl_attr_ok(each, (int)(end - (const char *)each)); each = mnl_attr_next(each)) {
		if (!is_table || mnl_attr_get_type(each) != NFTA_TABLE_HANDLE)
			buffer_append(witness, each, each->nla_len);
	}
}

/* What we would write, and then what the kernel has, in its own words. */
static int
take_witness(struct buffer *witness)
{
	static const uint16_t subjects[] = { NFT_MSG_GETTABLE, NFT_MSG_GETCHAIN, NFT_MSG_GETRULE };
	struct buffer replies = { 0 };
	int error = 0;

	buffer_free(witness);
	buffer_append_slice(witness, buffer_slice(&batch));
	for (size_t i = 0; error == 0 && i < COUNT(subjects); i++) {
		error = kernel_ask(NETLINK_NETFILTER,
		    family == NFPROTO_INET ? about_table(subjects[i], NLM_F_DUMP)
		                           : begin(subjects[i], NLM_F_DUMP, NFPROTO_UNSPEC),
		    &replies);
		MESSAGES_FOREACH (reply, &replies)
			add_listed(witness, reply, subjects[i] == NFT_MSG_GETTABLE);
	}
	buffer_free(&replies);
	return links_fail(
	    batch.failed || witness->failed ? -ENOMEM : error, "list nftables' rules");
}

static bool
is_stored(int fd, const struct buffer *witness)
{
	struct buffer stored = { 0 };
	const bool same = file_read(fd, WITNESS_MAX, &stored) == 0 &&
	    buffer_length(&stored) == buffer_length(witness) &&
	    memcmp(buffer_slice(&stored).data, buffer_slice(witness).data,
	        buffer_length(witness)) == 0;

	buffer_free(&stored);
	return same;
}

static int
rewrite(int fd, struct buffer *witness, int (*after)(void))
{
	int error = or_errno(ftruncate(fd, 0));

	if (error == 0)
		error = kernel_send(NETLINK_NETFILTER, buffer_slice(&batch), NULL);
	error = links_changed(error, "write", "the nftables table " TABLE);
	if (error == 0)
		error = take_witness(witness);
	if (error == 0 && after != NULL)
		error = after();
	return error != 0
	    ? error
	    : links_fail(file_write(fd, buffer_slice(witness)), "note nftables' rules");
}

int
ruleset_settle(const char *path, int (*after)(void))
{
	const int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
	struct buffer witness = { 0 };

	if (fd < 0)
		return links_fail(-errno, "open %s", path);
	append_bracket(NFNL_MSG_BATCH_END);
	int error = take_witness(&witness);
	if (error == 0 && !is_stored(fd, &witness))
		error = rewrite(fd, &witness, after);
	close(fd);
	buffer_free(&witness);
	return error;
}

int
ruleset_remove_from_host(const char *path)
{
	unlink(path);
	family = NFPROTO_INET;
	if (kernel_ask(NETLINK_NETFILTER, about_table(NFT_MSG_GETTABLE, 0), NULL) != 0)
		return 0;
	ruleset_begin(true);
	append(about_table(NFT_MSG_DELTABLE, 0));
	append_bracket(NFNL_MSG_BATCH_END);
	return links_changed(kernel_send(NETLINK_NETFILTER, buffer_slice(&batch), NULL), "remove",
	    "the nftables table " TABLE);
}
