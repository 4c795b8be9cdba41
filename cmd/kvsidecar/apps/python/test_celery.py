import os
import subprocess
import sys
import unittest

from celery import Celery, chord

URL = os.environ["REDIS_URL"]
PATIENCE = 60
app = Celery("test_celery", broker=URL, backend=URL)


@app.task
def add(a, b):
    return a + b


@app.task
def total(numbers):
    return sum(numbers)


@app.task(bind=True)
def flaky(self):
    if self.request.retries < 2:
        raise self.retry(countdown=0.1)
    return self.request.retries


class CeleryWorker(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        worker = subprocess.Popen([sys.executable, "-m", "celery", "-A", "test_celery", "worker", "--concurrency", "2"])
        cls.addClassCleanup(worker.wait)
        cls.addClassCleanup(worker.terminate)

    def test_chain(self):
        self.assertEqual((add.s(1, 2) | add.s(3)).delay().get(PATIENCE), 6)

    def test_chord(self):
        self.assertEqual(chord(add.s(n, n) for n in range(50))(total.s()).get(PATIENCE), 2450)

    def test_failure(self):
        with self.assertRaises(TypeError):
            add.delay(1, "a").get(PATIENCE)

    def test_remote_control(self):
        add.delay(0, 0).get(PATIENCE)
        self.assertEqual(len(app.control.ping(timeout=PATIENCE, limit=1)), 1)

    def test_retry(self):
        self.assertEqual(flaky.delay().get(PATIENCE), 2)
