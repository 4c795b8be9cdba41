import assert from 'node:assert/strict';
import { test } from 'node:test';
import { FlowProducer, Queue, QueueEvents, Worker } from 'bullmq';
import { connection, eventually } from './support.js';

async function open(t, name, work, options) {
  const parts = {
    queue: new Queue(name, { connection }),
    events: new QueueEvents(name, { connection }),
    worker: new Worker(name, work, { connection, ...options }),
  };
  for (const part of Object.values(parts)) {
    t.after(() => part.close());
    await part.waitUntilReady();
  }
  return parts;
}

test('jobs return results and report progress', async (t) => {
  const { queue, events } = await open(t, 'squares', async (job) => {
    await job.updateProgress(50);
    await job.log('halfway');
    return { square: job.data.n ** 2, text: job.data.text };
  }, { concurrency: 8 });
  const text = 'é "quoted" / \u{1F600}';
  const jobs = await queue.addBulk(Array.from({ length: 500 }, (_, n) => ({ name: 'square', data: { n, text } })));
  assert.deepEqual(await jobs[499].waitUntilFinished(events), { square: 499 ** 2, text });
  await eventually('all are done', async () => (await queue.getCompletedCount()) === 500);
  assert.equal((await queue.getJob(jobs[7].id)).progress, 50);
  assert.deepEqual((await queue.getJobLogs(jobs[7].id)).logs, ['halfway']);
  assert.equal((await queue.getWorkers()).length, 1);
  assert.equal((await queue.clean(0, 100, 'completed')).length, 100);
  await queue.obliterate();
  assert.equal(await queue.getCompletedCount(), 0);
});

test('a delayed job waits', async (t) => {
  const { queue, events } = await open(t, 'delays', async () => Date.now());
  const job = await queue.add('later', {}, { delay: 400 });
  assert.ok((await job.waitUntilFinished(events)) >= job.timestamp + 400);
});

test('a failing job is retried, then kept as failed', async (t) => {
  const { queue, events } = await open(t, 'retries', async (job) => {
    if (job.attemptsMade < job.data.failures) throw new Error('not yet');
    return job.attemptsMade;
  });
  const options = { attempts: 3, backoff: { type: 'exponential', delay: 20 } };
  assert.equal(await (await queue.add('flaky', { failures: 2 }, options)).waitUntilFinished(events), 2);
  await assert.rejects((await queue.add('hopeless', { failures: 9 }, options)).waitUntilFinished(events), /not yet/);
  assert.deepEqual((await queue.getFailed()).map((job) => [job.name, job.attemptsMade]), [['hopeless', 3]]);
});

test('a flow runs children before their parent', async (t) => {
  const { events } = await open(t, 'flows', async (job) =>
    Object.values(await job.getChildrenValues()).reduce((sum, n) => sum + n, job.data.n));
  const producer = new FlowProducer({ connection });
  t.after(() => producer.close());
  const node = (n, ...children) => ({ name: 'sum', queueName: 'flows', data: { n }, children });
  const flow = await producer.add(node(1, node(20, node(300)), node(4000)));
  assert.equal(await flow.job.waitUntilFinished(events), 4321);
});

test('priorities, deduplication and pausing', async (t) => {
  const order = [];
  const { queue } = await open(t, 'priorities', async (job) => { order.push(job.name); });
  await queue.pause();
  await queue.add('low', {}, { priority: 9, deduplication: { id: 'once' } });
  await queue.add('duplicate', {}, { priority: 9, deduplication: { id: 'once' } });
  await queue.add('high', {}, { priority: 1 });
  await queue.resume();
  await eventually('both are done', async () => (await queue.getCompletedCount()) === 2);
  assert.deepEqual(order, ['high', 'low']);
});

test('a scheduler repeats a job under a rate limit', async (t) => {
  const { queue } = await open(t, 'schedules', async () => {}, { limiter: { max: 1, duration: 50 } });
  await queue.upsertJobScheduler('tick', { every: 100, limit: 3 });
  await eventually('it has run three times', async () => (await queue.getCompletedCount()) === 3);
  assert.ok(await queue.removeJobScheduler('tick'));
});
