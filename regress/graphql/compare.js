// compare.js DRIVE COUNT [SEED]: our engine and graphql-js answer the same requests on the sample.
// Prints, as JSON, how many ended each way, and each request on which they differ.
'use strict';
const {execFileSync} = require('child_process');
const fs = require('fs');
const graphql = require('graphql');
const {Generator} = require('./generate.js');

const read = (name) => fs.readFileSync(`${__dirname}/${name}`, 'utf8');
const schema = graphql.buildSchema(read('sample.graphql'));
const rootValue = JSON.parse(read('sample.json'));
rootValue.self = rootValue;

const RESOLVERS = {
  echo: (parent, args) => args,
  fail: () => { throw new Error('broken'); },
  count: (parent, args, context) => context.count++,
};

function fieldResolver(parent, args, context, info) {
  const directives = info.parentType.getFields()[info.fieldName].astNode.directives;
  const resolver = directives.map((each) => RESOLVERS[each.name.value]).find(Boolean);
  return (resolver ?? graphql.defaultFieldResolver)(parent, args, context, info);
}

function reference(request) {
  try {
    return graphql.graphqlSync({schema, rootValue, fieldResolver, contextValue: {count: 0},
      source: request.query, operationName: request.operationName,
      variableValues: request.variables});
  } catch (error) {
    // That is how it refuses a faulty directive at the root of a subscription.
    if (error instanceof graphql.GraphQLError) return {errors: [error]};
    throw error;
  }
}

// graphql-js 16.6 can miss a conflict three fragments deep, which it finds once they are inlined.
function conflictsInlined(request) {
  const document = graphql.parse(request.query);
  const inlined = graphql.visit(document, {FragmentSpread: ({name}) => ({
    ...document.definitions.find((each) => each.typeCondition && each.name.value === name.value),
    kind: graphql.Kind.INLINE_FRAGMENT})});
  return graphql.validate(schema, inlined, [graphql.OverlappingFieldsCanBeMergedRule]).length > 0;
}

function ours(requests) {
  const input = requests.map((request) => `${JSON.stringify(request)}\n`).join('');
  return execFileSync(process.argv[2], {input, maxBuffer: 2 ** 30}).toString()
    .trimEnd().split('\n').map((line) => JSON.parse(line));
}

// The data in its order, and where each error is. The wording is each engine's own.
function essence(response) {
  if (!('data' in response)) return 'refused';
  return JSON.stringify([response.data,
    (response.errors ?? []).map((error) => [error.path, error.locations[0].line])]);
}

function compareIntrospection() {
  const query = graphql.getIntrospectionQuery({specifiedByUrl: true, directiveIsRepeatable: true,
    schemaDescription: true, inputValueDeprecation: true});
  const config = schema.toConfig();
  const shown = new graphql.GraphQLSchema(
    {...config, directives: config.directives.filter((each) => !(each.name in RESOLVERS))});
  const print = (each) => graphql.printSchema(graphql.lexicographicSortSchema(each));
  const [expected, got] = [shown, graphql.buildClientSchema(ours([{query}])[0].data)].map(print);
  return expected === got ? [] : [{expected, got}];
}

const generator = new Generator(schema, Number(process.argv[4] ?? 1));
const requests = Array.from({length: Number(process.argv[3])}, () => generator.request());
const report = {refused: 0, partial: 0, whole: 0, differences: compareIntrospection()};
ours(requests).forEach((got, index) => {
  const expected = reference(requests[index]);
  if (essence(got) !== essence(expected) && ('data' in got || !conflictsInlined(requests[index])))
    report.differences.push({request: requests[index], expected, got});
  report[!('data' in got) ? 'refused' : got.errors ? 'partial' : 'whole']++;
});
console.log(JSON.stringify(report));
