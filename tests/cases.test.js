// The case files for a Postgres source.
import { caseSuite } from './lib/cases.js';
import { PUBLISH_ALL, Rig } from './lib/rig.js';

caseSuite('cases', async (t) => {
  const rig = await Rig.create(t);
  return {
    rig,
    change: (script) => rig.source.sql(script),
    prepare: async () => (await rig.source.sql('SELECT 1 FROM pg_publication')).length > 0 || rig.source.sql(PUBLISH_ALL),
  };
});
