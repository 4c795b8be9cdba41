import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';

export const url = process.env.REDIS_URL ?? assert.fail('set REDIS_URL');
export const connection = { host: new URL(url).hostname, port: Number(new URL(url).port) };

export async function eventually(what, holds) {
  for (const deadline = Date.now() + 60_000; !(await holds()); await sleep(10)) {
    assert.ok(Date.now() < deadline, `timed out waiting until ${what}`);
  }
}
