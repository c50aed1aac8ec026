// validate.js query: prints the introspection query.
// validate.js: reads {introspection, documents}, builds the schema, and prints each fault as JSON.
'use strict';
const fs = require('fs');
const graphql = require('graphql');

if (process.argv[2] === 'query') {
  console.log(graphql.getIntrospectionQuery({specifiedByUrl: true, directiveIsRepeatable: true,
    schemaDescription: true, inputValueDeprecation: true}));
} else {
  const {introspection, documents} = JSON.parse(fs.readFileSync(0, 'utf8'));
  const schema = graphql.buildClientSchema(introspection);
  const faults = [...graphql.validateSchema(schema),
    ...documents.flatMap((text) => graphql.validate(schema, graphql.parse(text)))];
  console.log(JSON.stringify(faults.map(String)));
}
