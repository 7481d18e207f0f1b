// Makes the given mongod servers a replica set, and returns once it has a primary. For scripts/mongodb.
import { MongoClient } from 'mongodb';
import { eventually } from './wait.js';

const hosts = process.argv.slice(2);
await using cleanUp = new AsyncDisposableStack();
const client = cleanUp.adopt(new MongoClient(`mongodb://${hosts[0]}/?directConnection=true`), (it) => it.close());
const admin = client.db('admin');
const members = hosts.map((host, _id) => ({ _id, host }));
await admin.command({ replSetInitiate: { _id: 'rs0', members, settings: { electionTimeoutMillis: 3000 } } });
await eventually('a primary', async () => (await admin.command({ hello: 1 })).primary);
await eventually('it to take writes', async () => {
  const { primary, me, isWritablePrimary } = await admin.command({ hello: 1 });
  return isWritablePrimary || (primary && primary !== me);
});
