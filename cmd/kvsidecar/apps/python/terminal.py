"""Types each argument at redis-cli's prompt, on a real terminal, and prints what it shows."""

import fcntl
import os
import pty
import re
import struct
import sys
import termios

pid, terminal = pty.fork()
if pid == 0:
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 24, 200, 0, 0))
    settings = {"TERM": "xterm", "REDISCLI_HISTFILE": os.devnull}
    os.execvpe("redis-cli", ["redis-cli", "-u", os.environ["REDIS_URL"]], os.environ | settings)


def await_prompt(shown):
    while not re.search(rb"\n[^\n]*> \Z", shown):
        shown += os.read(terminal, 4096)
    sys.stdout.buffer.write(shown)


await_prompt(b"\n")
for line in sys.argv[1:]:
    os.write(terminal, line.encode() + b"\r")
    await_prompt(b"")
os.write(terminal, b"quit\r")
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
