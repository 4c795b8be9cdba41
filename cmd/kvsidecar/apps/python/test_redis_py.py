import os
import time
import unittest
from concurrent.futures import ThreadPoolExecutor

import redis
from redis.cache import CacheConfig

URL = os.environ["REDIS_URL"]


class RedisPy(unittest.TestCase):
    def connect(self, **options):
        return self.enterContext(redis.from_url(URL, **options))

    def test_pipeline_in_both_protocols(self):
        for protocol in (2, 3):
            client = self.connect(protocol=protocol)
            pipeline = client.pipeline().delete("z").zadd("z", {"a": 0.1}).zscore("z", "a").set("k", "v", ex=60).get("k")
            self.assertEqual(pipeline.execute()[1:], [1, 0.1, True, b"v"])
            self.assertEqual(client.client_info()["db"], 0)
            self.assertEqual(client.info()["role"], "master")

    def test_lock_and_watch_lose_no_update(self):
        client = self.connect()

        def under_watch(pipeline):
            count = int(pipeline.get("watched") or 0)
            pipeline.multi()
            pipeline.set("watched", count + 1)

        def work(_):
            client.transaction(under_watch, "watched")
            with client.lock("mutex", timeout=60, sleep=0.001):
                client.set("locked", int(client.get("locked") or 0) + 1)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(100)))
        self.assertEqual(client.mget("watched", "locked"), [b"100", b"100"])

    def test_functions(self):
        client = self.connect()
        client.function_load("#!lua name=lib\nredis.register_function('add', function(k, a) return redis.call('INCRBY', k[1], a[1]) end)")
        self.assertEqual(client.fcall("add", 1, "sum", 5), 5)

    def test_client_side_cache(self):
        reader, writer = self.connect(protocol=3, cache_config=CacheConfig()), self.connect()
        writer.set("cached", "old")
        self.assertEqual(reader.get("cached"), b"old")
        self.assertEqual(reader.get_cache().size, 1)
        writer.set("cached", "new")
        deadline = time.monotonic() + 60
        while reader.get("cached") != b"new":
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
