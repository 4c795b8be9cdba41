// Adds the given number of jobs, works them off, and prints jobs per second.
import { Queue, Worker } from 'bullmq';
import { connection } from './support.js';

const batch = 1000;

async function rate(name, total) {
  const queue = new Queue(name, { connection });
  const started = performance.now();
  for (let added = 0; added < total; added += batch) {
    await queue.addBulk(Array.from({ length: Math.min(batch, total - added) }, (_, n) => ({ name: 'job', data: { n } })));
  }
  const worker = new Worker(name, async (job) => job.data.n, { connection, concurrency: 64, removeOnComplete: { count: 1000 } });
  await new Promise((resolve, reject) => {
    let left = total;
    worker.on('completed', () => --left === 0 && resolve()).on('error', reject);
  });
  const seconds = (performance.now() - started) / 1000;
  await worker.close();
  await queue.close();
  return total / seconds;
}

await rate('warm-up', 2000);
console.log(await rate('timed', Number(process.argv[2])));
