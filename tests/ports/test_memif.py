"""`memif:` with peers that come, go and lie. core/tests/conformance has its everyday work."""

import os
import re
import socket
import subprocess
import sys

import pytest
from memif_peer import HEAD, NEXT, SIZE, SLOTS, TAIL, TO_CLIENT, TO_SERVER, Client, Server
from namespaces import PATIENCE, eventually

import ixy

FRAME = bytes(range(100))


@pytest.fixture
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("memif") / "socket"


@pytest.fixture
def server(path):
    with ixy.open(f"memif:{path},listen=1") as port:
        yield port


@pytest.fixture
def listener(path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
        listener.bind(str(path)), listener.listen(), listener.settimeout(PATIENCE)
        yield listener


def receive(port, count=1):
    frames, batch = [], ixy.Batch()
    while len(frames) < count:
        assert port.wait(PATIENCE)
        port.recv(batch)
        frames += map(bytes, batch)
    return frames


def assert_takes_an_honest_client(server, path):
    with ixy.open(f"memif:{path}") as client:
        client.wait_for_link(PATIENCE)
        client.send([FRAME])
        assert receive(server) == [FRAME]


@pytest.mark.parametrize("listens", [0, 1])
def test_link_follows_a_peer_that_is_killed_and_comes_back(path, listens):
    program = "import ixy, sys, time; port = ixy.open(sys.argv[1]); time.sleep(300)"
    command = [sys.executable, "-c", program, f"memif:{path},listen={1 - listens}"]
    with ixy.open(f"memif:{path},listen={listens}") as port:
        for lap in 1, 2:
            assert not port.link().up and port.send([FRAME]) == 0
            with subprocess.Popen(command) as peer:
                try:
                    port.wait_for_link(PATIENCE)
                    assert port.send([FRAME] * 7) == 7
                finally:
                    peer.kill()
            eventually(lambda n=7 * lap: not port.wait(0.01) and port.stats().tx_abandoned == n)
        assert port.stats().tx_full == 2
    assert path.exists() != listens


def test_client_offers_buffers_before_the_servers_link_is_up_and_again_after(listener, path):
    with ixy.open(f"memif:{path}") as client, Server(listener.accept()[0]) as peer:
        ring = peer.shake_hands()
        client.wait_for_link(PATIENCE)
        assert (peer.offered_at_connect, peer.index(ring + HEAD)) == (SLOTS, SLOTS)


def test_frames_of_a_peer_that_came_and_went_unseen_are_received(server, path):
    with ixy.open(f"memif:{path}") as client:
        client.wait_for_link(PATIENCE)
        client.send([FRAME] * 300)
    eventually(lambda: not server.link().up)
    assert receive(server, 300) == [FRAME] * 300
    assert_takes_an_honest_client(server, path)


def test_long_frames_span_slots_both_ways_even_when_the_ring_is_nearly_full(path):
    frames = [os.urandom(length) for length in (2048, 2049, 9000, 65535, 60)] * 4
    with (
        ixy.open(f"memif:{path},listen=1,mtu=65535") as a,
        ixy.open(f"memif:{path},mtu=65535,rx_ring=64,tx_ring=64") as b,
    ):
        a.wait_for_link(PATIENCE), b.wait_for_link(PATIENCE)
        for source, sink in (a, b), (b, a):
            got = []
            while len(got) < len(frames):
                got += receive(sink, source.send(frames[len(got) :]))
            assert got == frames and source.stats().tx_full > 0


def test_short_and_chained_frames_arrive_and_empty_and_overlong_ones_are_counted(server, path):
    with Client(path) as peer:
        peer.shake_hands()
        for parts in [b"short"], [b""], [FRAME[:30], b"", FRAME[30:]], [bytes(256)] * 6, [FRAME]:
            peer.write(parts)
        assert receive(server, 3) == [b"short", FRAME, FRAME]
    assert (server.stats().rx_invalid, server.stats().rx_oversize) == (1, 1)


def test_next_peer_sees_nothing_of_what_was_sent_before(listener, path):
    with ixy.open(f"memif:{path}") as client:
        secrets = [os.urandom(100) for _ in range(2)]
        for secret in secrets:
            with Server(listener.accept()[0]) as peer:
                peer.shake_hands()
                client.wait_for_link(PATIENCE)
                client.send([secret])
                assert [it for it in secrets if it in peer.memory[:]] == [secret]
            eventually(lambda: not client.link().up)


@pytest.mark.parametrize(
    ("lie", "said"),
    [
        ({"size": SIZE + 1}, "larger than its file"),
        ({"size": 0}, "cannot be mapped"),
        ({"sealed": False}, "no sealed memfd"),
        ({"region": 1}, "no known region"),
        ({"offset": SIZE - 128}, "outside of its region"),
        ({"offset": 2**32 - 4}, "outside of its region"),
        ({"offset": 2}, "not aligned"),
        ({"log2_size": 200}, "more slots"),
        ({"cookie": 0}, "cookie"),
        ({"interrupt": "pipe"}, "not an eventfd"),
    ],
)
def test_lie_in_the_handshake_is_an_error_and_the_port_lives_on(server, path, lie, said):
    with Client(path) as peer, pytest.raises(ConnectionRefusedError, match=said):
        if "interrupt" in lie:
            reader, writer = os.pipe()
            lie, _ = {"interrupt": writer}, os.close(reader)
        peer.shake_hands(**lie)
    with pytest.raises(ixy.DeviceError, match=said):
        receive(server)
    assert_takes_an_honest_client(server, path)


LIES = [
    ({"region": 1}, "does not exist"),
    ({"offset": SIZE - 99}, "outside of its region"),
    ({"offset": 2**32 - 1}, "outside of its region"),
    ({"length": 2**32 - 1}, "outside of its region"),
    ({"flags": NEXT}, "has no end"),
    ({}, "further apart"),
]


@pytest.mark.parametrize(("lie", "said"), LIES)
def test_clients_lie_in_a_ring_is_an_error_after_the_frames_before_it(server, path, lie, said):
    with Client(path) as peer:
        peer.shake_hands()
        peer.write([FRAME])
        assert receive(server) == [FRAME]
        peer.describe(TO_SERVER, 1, **{"length": 100} | lie)
        peer.set_index(TO_SERVER + HEAD, 2 if lie else 2 + SLOTS)
        with pytest.raises(ixy.DeviceError, match=said):
            receive(server)
        assert not server.link().up and b"damaged" in peer.receive()[1]
    assert_takes_an_honest_client(server, path)


@pytest.mark.parametrize(("lie", "said"), [*LIES[:3], LIES[5], ({"length": 1}, "too small")])
def test_clients_lie_about_an_empty_buffer_is_an_error(server, path, lie, said):
    with Client(path) as peer:
        peer.shake_hands()
        server.wait_for_link(PATIENCE)
        for slot in range(SLOTS):
            peer.describe(TO_CLIENT, slot, **lie)
        peer.set_index(TO_CLIENT + HEAD, SLOTS if lie else SLOTS + 1)
        with pytest.raises(ixy.DeviceError, match=said):
            server.send([FRAME])


@pytest.mark.parametrize(("lie", "said"), [LIES[0], *LIES[2:]])
def test_servers_lie_is_an_error(listener, path, lie, said):
    with ixy.open(f"memif:{path}") as client, Server(listener.accept()[0]) as peer:
        ring = peer.shake_hands()
        client.wait_for_link(PATIENCE)
        peer.describe(ring, 0, **lie)
        peer.set_index(ring + TAIL, 1 if lie else SLOTS + 1)
        with pytest.raises(ixy.DeviceError, match=said):
            receive(client)


def test_interrupt_that_blocks_does_not_hold_the_sender(server, path):
    with Client(path) as peer:
        peer.shake_hands()
        server.wait_for_link(PATIENCE)
        os.eventfd_write(peer.interrupt, 2**64 - 2)
        with pytest.raises(ixy.DeviceError, match="filled an interrupt"):
            eventually(lambda: server.send([FRAME]) < 0)


def test_interrupt_is_raised_only_for_a_receiver_that_asks(server, path):
    with Client(path) as peer:
        peer.shake_hands()
        server.wait_for_link(PATIENCE)
        for mask in 1, 0, 1:
            peer.set_index(TO_CLIENT + 4, mask)
            server.send([FRAME])
        assert os.eventfd_read(peer.interrupt) == 1
        assert peer.index(TO_SERVER + 4) == 1
        server.wait(0.01)
        assert peer.index(TO_SERVER + 4) == 0


@pytest.mark.parametrize(
    ("servers", "clients", "said"),
    [
        ("", ",queues=2", "the client has queues=2, and the server queues=1"),
        (",queues=2", "", "the client has queues=1, and the server queues=2"),
        (",id=7", "", "the client has id=0, and the server id=7"),
    ],
)
def test_ends_that_do_not_match_both_say_why(path, caplog, servers, clients, said):
    with ixy.open(f"memif:{path},listen=1{servers}") as a, ixy.open(f"memif:{path}{clients}") as b:
        eventually(lambda: not a.wait(0.01) and caplog.text.count(said) == 2)
        assert not a.link().up and not b.link().up


def test_commands_of_the_manual_carry_every_frame(path, pytestconfig):
    root = pytestconfig.rootpath
    script = re.search(r"```sh\n(.*?)```", (root / "docs/reference/memif.md").read_text(), re.S)[1]
    options = {"cwd": path.parent, "env": {"PATH": f"{root}/target/release"}, "timeout": PATIENCE}
    subprocess.run(["/bin/sh", "-ec", script], check=True, **options)
    assert (path.parent / "out.pcap").stat().st_size == 24 + 500 * (16 + 60)


def test_second_client_is_turned_away_and_the_first_is_undisturbed(server, path, caplog):
    with ixy.open(f"memif:{path}") as first:
        first.wait_for_link(PATIENCE)
        with ixy.open(f"memif:{path}") as second:
            eventually(lambda: not second.wait(0.01) and "has a client already" in caplog.text)
        first.send([FRAME])
        assert receive(server) == [FRAME]


def test_server_leaves_the_socket_of_its_successor(server, path):
    path.unlink()
    with ixy.open(f"memif:{path},listen=1") as successor:
        server.close()
        assert_takes_an_honest_client(successor, path)


def test_client_keeps_its_relative_path_when_the_program_changes_directory(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with ixy.open(f"memif:{path.name}") as client:
        monkeypatch.chdir("/")
        with ixy.open(f"memif:{path},listen=1"):
            assert client.wait_for_link(PATIENCE).up
