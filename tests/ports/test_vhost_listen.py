"""A program that waits for its vhost-user back end. core/tests/virtio has the rest."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

from namespaces import PATIENCE, eventually

SET_OWNER = (3).to_bytes(4, sys.byteorder)
PROGRAM = """if True:
    import signal, sys, ixy
    signal.signal(signal.SIGALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    ixy.open(sys.argv[1])
"""


@contextlib.contextmanager
def listening(path, options=""):
    """The program gets a signal a hundred times a second."""
    command = [sys.executable, "-c", PROGRAM, f"vhost-user:{path},listen=1{options}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as program:
        try:
            eventually(lambda: path.exists() or program.poll() is not None)
            time.sleep(0.2)
            assert program.poll() is None, program.stderr.read()
            yield program
        finally:
            program.kill()


def is_greeted_on(path):
    """Whether a back end that connects gets the first request."""
    with socket.socket(socket.AF_UNIX) as back_end:
        back_end.settimeout(PATIENCE)
        return back_end.connect_ex(str(path)) == 0 and back_end.recv(4) == SET_OWNER


def test_wait_goes_on_through_signals(tmp_path):
    with listening(tmp_path / "socket"):
        eventually(lambda: is_greeted_on(tmp_path / "socket"))


def test_ctrl_c_ends_the_wait_and_removes_the_socket(tmp_path):
    with listening(tmp_path / "socket") as program:
        program.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in program.communicate(timeout=20)[1]
    assert not (tmp_path / "socket").exists()


def test_socket_that_a_killed_program_left_is_replaced(tmp_path):
    with listening(tmp_path / "socket"):
        pass
    assert (tmp_path / "socket").is_socket()
    with listening(tmp_path / "socket"):
        eventually(lambda: is_greeted_on(tmp_path / "socket"))


def test_group_may_use_the_socket(tmp_path):
    # Only root can give a file to a group that it is not in.
    group = 4242 if os.geteuid() == 0 else os.getegid()
    with listening(tmp_path / "socket", f",group={group}"):
        eventually(lambda: (tmp_path / "socket").stat().st_mode & 0o777 == 0o660)
        assert (tmp_path / "socket").stat().st_gid == group
