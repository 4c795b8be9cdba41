import assert from 'node:assert/strict';
import { once } from 'node:events';
import { test } from 'node:test';
import { Redis } from 'ioredis';
import { url } from './support.js';

function connect(t) {
  const redis = new Redis(url);
  t.after(() => redis.quit());
  return redis;
}

test('pipelines and transactions', async (t) => {
  const [redis, rival] = [connect(t), connect(t)];
  const replies = await redis.pipeline().set('a', Buffer.from([0, 255])).getBuffer('a').hset('h', { f: 1 }).hgetall('h').exec();
  assert.deepEqual(replies.map(([, value]) => value), ['OK', Buffer.from([0, 255]), 1, { f: '1' }]);
  await redis.watch('a');
  await rival.set('a', 1);
  assert.equal(await redis.multi().incr('a').exec(), null);
  assert.deepEqual(await redis.multi().incr('a').exec(), [[null, 2]]);
});

test('a defined command outlives a flush of scripts', async (t) => {
  const redis = connect(t);
  redis.defineCommand('bump', { numberOfKeys: 1, lua: "return redis.call('INCRBY', KEYS[1], ARGV[1])" });
  assert.equal(await redis.bump('n', 2), 2);
  await redis.script('FLUSH');
  assert.equal(await redis.bump('n', 3), 5);
});

test('a prefix is cleared while it is scanned', async (t) => {
  const redis = connect(t);
  await redis.mset(Object.fromEntries(Array.from({ length: 2000 }, (_, i) => [`cache:${i}`, i])));
  for await (const keys of redis.scanStream({ match: 'cache:*' })) {
    if (keys.length > 0) await redis.unlink(keys);
  }
  assert.deepEqual(await redis.keys('cache:*'), []);
});

test('an expiry is announced', async (t) => {
  const [redis, subscriber] = [connect(t), connect(t)];
  await redis.config('SET', 'notify-keyspace-events', 'Ex');
  await subscriber.psubscribe('__keyevent@*__:expired');
  const heard = once(subscriber, 'pmessage');
  await redis.set('session', 'x', 'PX', 20);
  assert.deepEqual((await heard).slice(1), ['__keyevent@0__:expired', 'session']);
});
