import assert from 'node:assert/strict';
import { test } from 'node:test';
import { Redis } from 'ioredis';
import { RateLimiterRedis } from 'rate-limiter-flexible';
import { eventually, url } from './support.js';

function limiter(t, options) {
  const storeClient = new Redis(url);
  t.after(() => storeClient.quit());
  return new RateLimiterRedis({ storeClient, ...options });
}

test('rival clients share exactly one allowance', async (t) => {
  const limiters = Array.from({ length: 4 }, () => limiter(t, { points: 100, duration: 600 }));
  const attempts = await Promise.allSettled(Array.from({ length: 1000 }, (_, i) => limiters[i % 4].consume('user')));
  assert.equal(attempts.filter((attempt) => attempt.status === 'fulfilled').length, 100);
  const state = await limiters[0].get('user');
  assert.equal(state.consumedPoints, 1000);
  assert.ok(state.msBeforeNext > 0 && state.msBeforeNext <= 600_000);
});

test('the window ends', async (t) => {
  const brief = limiter(t, { points: 1, duration: 1 });
  await brief.consume('visitor');
  await eventually('the count is gone', async () => (await brief.get('visitor')) === null);
  assert.ok((await brief.consume('visitor')).isFirstInDuration);
});
