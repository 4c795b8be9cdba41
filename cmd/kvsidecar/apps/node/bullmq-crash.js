// Works through a queue while the server is killed and started again. It prints "midway" when that is due.
import assert from 'node:assert/strict';
import { Queue, Worker } from 'bullmq';
import { connection, eventually } from './support.js';

const total = 3000;
const ran = new Set();
let disconnections = 0;

const queue = new Queue('crash', { connection });
await queue.addBulk(Array.from({ length: total }, (_, n) => ({ name: 'job', data: { n } })));

// A job that was handed out as the server died comes back when its lock lapses.
const worker = new Worker('crash', async (job) => {
  if (!ran.has(job.data.n) && ran.add(job.data.n).size === total / 2) console.log('midway');
  if (ran.size > total * 0.9) await eventually('the server is killed', () => disconnections > 0);
  return job.data.n;
}, { connection, concurrency: 16, lockDuration: 3000, stalledInterval: 1000, maxStalledCount: 10 });
for (const part of [queue, worker]) part.on('error', () => disconnections++);

await eventually('every job is complete', async () => (await queue.getCompletedCount()) === total);
const results = (await queue.getCompleted(0, -1)).map((job) => job.returnvalue);
assert.equal(new Set(results).size, total);
assert.equal(ran.size, total);
assert.equal(await queue.getJobCountByTypes('waiting', 'active', 'delayed', 'failed'), 0);
await worker.close();
await queue.close();
