// Random requests for a schema. Most are valid; the rest have a slip of some sort.
'use strict';
const graphql = require('graphql');

const STRINGS = ['""', '"a"', '"\\u00e9\\n\\"\\\\\\/"', '"\\ud83d\\ude00 \\u{1F600}"', '"é😀"',
  '"""\n    one\n      two \\""" \\n\r\n\n    """', '""" a\r  b\n\t\n c"""', '""""""'];
const LITERALS = {
  Int: ['0', '-0', '7', '-2147483648', '2147483647'],
  Float: ['1', '-1.5', '2e3', '0.25E-1'],
  String: STRINGS,
  ID: ['"x"', '12', '123456789012345678901234567890'],
  Boolean: ['true', 'false'],
  Any: ['1', '"s"', '[1, [2], null]', '{a: {b: WORD}}', 'true'],
};
const VALUES = {
  Int: [0, -7, 2147483647], Float: [1, 2.5], String: ['', 'é'], ID: ['x', 12],
  Boolean: [true, false], Any: [1, [null], {a: {}}],
};
const WRONG_LITERALS = ['null', '2147483648', '1.5', '"RED"', 'PINK', '[null]', '[[1]]', '{}',
  '{name: "a", name: "b"}', '{name: "a", other: 1}', '$nothing', 'true', '01', '1.', '1e', '1a',
  '"\\x"', '"\\ud800"', '"\\u{110000}"', '"\\u12"', '"a\nb"', '- 1', '.5'];
const WRONG_VALUES = [null, 2147483648, 1.5, 'PINK', [null], [[1]], {}, {name: 'a', other: 1},
  true];
const NOISE = ['{', '}', '(', ')', '[', ']', ':', '!', '$', '@', '...', '..', '=', 'on', '|', '?',
  'query', 'fragment', ',', '\ufeff', '# c\n', '\r\n', '"'];

class Generator {
  constructor(schema, seed) {
    this.schema = schema;
    this.state = seed;
    this.composites = Object.values(schema.getTypeMap())
      .filter((type) => graphql.isCompositeType(type) && !type.name.startsWith('__'));
  }

  below(count) {
    this.state = (Math.imul(this.state, 1664525) + 1013904223) >>> 0;
    return Math.floor(this.state / 2 ** 32 * count);
  }

  oneIn(count) { return this.below(count) === 0; }
  slips() { return this.careless && this.oneIn(25); }
  pick(list) { return list[this.below(list.length)]; }
  some(most, make) { return Array.from({length: this.below(most + 1)}, make); }

  // The arguments or input fields to give.
  given(all) {
    const chosen = all.filter((each) =>
      graphql.isRequiredArgument(each) ? !this.slips() : this.oneIn(3));
    if (chosen.length > 0 && this.slips()) chosen.push(chosen[0]);
    return this.oneIn(2) ? chosen.reverse() : chosen;
  }

  value(type) {
    if (this.slips()) return this.pick(WRONG_VALUES);
    if (graphql.isNonNullType(type)) type = type.ofType;
    else if (this.oneIn(8)) return null;
    if (graphql.isListType(type)) {
      const make = () => this.value(type.ofType);
      return this.oneIn(4) ? make() : this.some(2, make);
    }
    if (graphql.isEnumType(type)) return this.pick(type.getValues()).name;
    if (graphql.isScalarType(type)) return this.pick(VALUES[type.name]);
    return Object.fromEntries(this.given(Object.values(type.getFields()))
      .map((field) => [field.name, this.value(field.type)]));
  }

  variable(wanted) {
    const nullable = graphql.getNullableType(wanted);
    let type = this.oneIn(4) ? this.pick([nullable, new graphql.GraphQLNonNull(nullable)]) : wanted;
    if (this.slips()) type = this.pick([graphql.GraphQLString, new graphql.GraphQLList(type)]);
    const name = `v${this.slips() ? 0 : this.variables.length}`;
    const fallback = this.oneIn(3) ? ` = ${this.literal(type, true)}` : '';
    this.variables.push(`$${name}: ${this.slips() ? this.pick(['Dog', 'No']) : type}${fallback}`);
    if (graphql.isNonNullType(type) ? !this.slips() : !this.oneIn(3))
      this.values[name] = this.value(type);
    return this.slips() ? 'null' : `$${name}`;
  }

  literal(type, constant) {
    if (this.slips()) return this.pick(WRONG_LITERALS);
    if (!constant && this.oneIn(4)) return this.variable(type);
    if (graphql.isNonNullType(type)) type = type.ofType;
    else if (this.oneIn(8)) return 'null';
    if (graphql.isListType(type)) {
      if (this.oneIn(4)) return this.literal(type.ofType, true);
      return `[${this.some(2, () => this.literal(type.ofType, constant)).join(' ')}]`;
    }
    if (graphql.isEnumType(type)) return this.pick(type.getValues()).name;
    if (graphql.isScalarType(type)) return this.pick(LITERALS[type.name]);
    return `{${this.members(Object.values(type.getFields()), constant)}}`;
  }

  members(all, constant) {
    return this.given(all)
      .map((each) => `${each.name}: ${this.literal(each.type, constant)}`).join(', ');
  }

  directives(top) {
    if (this.slips()) return this.pick([' @no', ' @deprecated', ' @skip', ' @tag @tag(weight: 1)',
      ' @skip(if: false) @skip(if: false)']);
    if (top || !this.oneIn(8)) return '';
    const condition = this.oneIn(2) ? this.pick(LITERALS.Boolean) : '$on';
    this.usesCondition ||= condition === '$on';
    return ` @${this.pick(['skip', 'include'])}(if: ${condition})`;
  }

  field(parent, depth, top) {
    const owner = this.slips() ? this.pick(this.composites) : parent;
    if (graphql.isUnionType(owner) || this.oneIn(12)) return '__typename';
    const field = this.pick(Object.values(owner.getFields()));
    const type = graphql.getNamedType(field.type);
    const members = this.members(field.args, false);
    let alias = this.oneIn(5) ? `${this.pick(['a', 'name', 'pets'])}: ` : '';
    if (field.args.length > 0 && !this.oneIn(4)) alias = `k${this.below(50)}: `;
    const head = `${alias}${field.name}${members && `(${members})`}${this.directives(top)}`;
    if (graphql.isLeafType(type) !== this.slips()) return head;
    return `${head} ${graphql.isLeafType(type) ? '{ name }' : this.selections(type, depth + 1)}`;
  }

  fragment(parent, depth, top) {
    const type = this.pick(this.composites.filter((each) =>
      this.slips() || graphql.doTypesOverlap(this.schema, each, parent)));
    const known = this.fragments.filter((each) =>
      each.type === type && (each.text || this.slips()));
    if (known.length > 0 && this.oneIn(2)) return `...${this.pick(known).name}`;
    if (this.oneIn(6))
      return `...${this.directives(top)} ${this.selections(parent, depth + 1, top)}`;
    if (this.oneIn(2))
      return `... on ${type}${this.directives(top)} ${this.selections(type, depth + 1, top)}`;
    const fragment = {name: `F${this.slips() ? 0 : this.fragments.length}`, type};
    this.fragments.push(fragment);
    fragment.text = `fragment ${fragment.name} on ${type} ${this.selections(type, depth + 1, top)}`;
    return this.slips() ? '__typename' : `...${fragment.name}${this.directives(top)}`;
  }

  // "top" is for a subscription's root, where graphql-js judges directives before it has variables.
  selections(parent, depth, top) {
    if (depth > 4) return '{ __typename }';
    const one = () => this.oneIn(3) ? this.fragment(parent, depth, top)
      : this.field(parent, depth, top);
    return `{ ${[one(), ...this.some(depth < 3 ? 2 : 1, one)].join('\n')} }`;
  }

  garble(text) {
    const words = text.split(' ');
    words.splice(this.below(words.length), this.below(2), ...this.some(1, () => this.pick(NOISE)));
    return words.join(' ');
  }

  request() {
    Object.assign(this, {careless: this.oneIn(2), variables: [], values: {}, fragments: [],
      usesCondition: false});
    const root = this.oneIn(5) ? this.pick(['mutation', 'subscription']) : 'query';
    const body = this.selections(this.schema.getRootType(root), 0, root === 'subscription');
    if (this.usesCondition) {
      this.variables.push('$on: Boolean! @tag');
      this.values.on = this.oneIn(2);
    }
    const name = this.pick(['', 'A']);
    const variables = this.variables.length > 0 ? `(${this.variables.join(', ')})` : '';
    const parts = [`${root} ${name}${variables} ${body}`, ...this.fragments.map((f) => f.text)];
    if (this.oneIn(12)) parts.push(this.pick(['query B { flag }', 'query A { flag }', '{ flag }']));
    const query = parts.join('\n');
    return {
      query: this.careless && this.oneIn(6) ? this.garble(query) : query,
      operationName: this.oneIn(4) ? (this.slips() ? 'B' : name || null) : null,
      variables: this.values,
    };
  }
}

module.exports = {Generator};
