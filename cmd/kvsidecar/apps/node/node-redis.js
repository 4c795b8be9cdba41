import assert from 'node:assert/strict';
import { test } from 'node:test';
import { BasicClientSideCache, createClient } from 'redis';
import { eventually, url } from './support.js';

async function connect(t, options) {
  const client = await createClient({ url, ...options }).connect();
  t.after(() => client.close());
  return client;
}

test('the client-side cache is used and invalidated', async (t) => {
  const cache = new BasicClientSideCache();
  const [reader, writer] = [await connect(t, { clientSideCache: cache }), await connect(t)];
  const becomes = (what, value) => eventually(what, async () => (await reader.get('k')) === value);
  assert.equal(await reader.get('k'), null);
  assert.equal(await reader.get('k'), null);
  assert.equal(cache.stats().hitCount, 1);
  await writer.set('k', 'created');
  await becomes('the new key is seen', 'created');
  await writer.pExpire('k', 200);
  await becomes('the expiry is seen', null);
  await writer.set('k', 'again');
  await becomes('the write is seen', 'again');
  await writer.flushAll();
  await becomes('the flush is seen', null);
});

test('collections and streams keep their types', async (t) => {
  const client = await connect(t);
  await client.multi().zAdd('z', { score: 1.5, value: 'a' }).sAdd('s', 'm').xGroupCreate('x', 'g', '$', { MKSTREAM: true }).exec();
  assert.deepEqual(await client.zRangeWithScores('z', 0, -1), [{ value: 'a', score: 1.5 }]);
  assert.deepEqual(await client.sMembers('s'), ['m']);
  const id = await client.xAdd('x', '*', { f: 'v' });
  const [{ messages }] = await client.xReadGroup('g', 'c', { key: 'x', id: '>' });
  assert.deepEqual([messages[0].id, messages[0].message.f], [id, 'v']);
  assert.equal(await client.xAck('x', 'g', id), 1);
});

test('messages arrive', async (t) => {
  const [subscriber, publisher, heard] = [await connect(t), await connect(t), []];
  await subscriber.subscribe('news', (message) => heard.push(message));
  await subscriber.sSubscribe('shard', (message) => heard.push(message));
  assert.deepEqual([await publisher.publish('news', 'a'), await publisher.sPublish('shard', 'b')], [1, 1]);
  await eventually('both are heard', () => heard.join() === 'a,b');
});
