"""A memif peer that shares no code with the driver, and that a test can have lie."""

import fcntl
import mmap
import os
import socket
import struct

from namespaces import PATIENCE

ACK, HELLO, INIT, ADD_REGION, ADD_RING, CONNECT, CONNECTED, DISCONNECT = range(1, 9)
COOKIE, VERSION, NEXT = 0x3E31F20, 0x200, 1
LOG2_SLOTS, BUFFER = 4, 256
SLOTS = 1 << LOG2_SLOTS
#: Where a client's rings lie, and where their members do.
TO_SERVER, TO_CLIENT, SIZE = 0, 8192, 16384
HEAD, TAIL, DESCRIPTORS = 6, 64, 128


class Peer:
    def __init__(self, connection):
        self.socket, self.files = connection, []
        connection.settimeout(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
        for file in self.files:
            os.close(file)

    def send(self, kind, layout="", *values, file=None):
        message = struct.pack(f"=H{layout}", kind, *values).ljust(128, b"\0")
        socket.send_fds(self.socket, [message], [] if file is None else [file])

    def receive(self):
        message, files, *_ = socket.recv_fds(self.socket, 128, 1)
        self.files += files
        return int.from_bytes(message[:2], "little"), message[2:]

    def ask(self, *arguments, **options):
        self.send(*arguments, **options)
        kind, body = self.receive()
        if kind not in (ACK, CONNECTED):
            raise ConnectionRefusedError(body[4:].rstrip(b"\0").decode())

    def index(self, at):
        return struct.unpack_from("=H", self.memory, at)[0]

    def set_index(self, at, value):
        struct.pack_into("=H", self.memory, at, value % 65536)

    def descriptor(self, ring, slot):
        """Its flags, region, length and offset."""
        return struct.unpack_from("=HHII", self.memory, ring + DESCRIPTORS + 16 * slot)

    def describe(self, ring, slot, **changes):
        names = "flags", "region", "length", "offset"
        values = dict(zip(names, self.descriptor(ring, slot), strict=True)) | changes
        struct.pack_into("=HHII", self.memory, ring + DESCRIPTORS + 16 * slot, *values.values())


class Client(Peer):
    def __init__(self, path):
        super().__init__(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        self.socket.connect(str(path))

    def shake_hands(self, size=SIZE, sealed=True, cookie=COOKIE, interrupt=None, **place):
        file = os.memfd_create("peer", os.MFD_ALLOW_SEALING)
        self.interrupt = os.eventfd(0) if interrupt is None else interrupt
        self.files += [file, self.interrupt]
        os.ftruncate(file, SIZE)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK if sealed else 0)
        self.memory = mmap.mmap(file, SIZE)
        for ring in TO_SERVER, TO_CLIENT:
            struct.pack_into("=I", self.memory, ring, cookie)
            for slot in range(SLOTS):
                self.describe(ring, slot, length=BUFFER, offset=ring + 1024 + BUFFER * slot)
        self.set_index(TO_CLIENT + HEAD, SLOTS)
        assert self.receive()[0] == HELLO
        self.ask(INIT, "HIB", VERSION, 0, 0)
        self.ask(ADD_REGION, "HQ", 0, size, file=file)
        for ring in TO_SERVER, TO_CLIENT:
            where = {"region": 0, "offset": ring, "log2_size": LOG2_SLOTS} | place
            self.ask(ADD_RING, "HHHIB", ring == TO_SERVER, 0, *where.values(), file=self.interrupt)
        self.ask(CONNECT)

    def write(self, parts):
        """Sends one frame, in a slot for each of its parts."""
        head = self.index(TO_SERVER + HEAD)
        for number, part in enumerate(parts, 1):
            slot, head = head % SLOTS, head + 1
            start = self.descriptor(TO_SERVER, slot)[3]
            self.memory[start : start + len(part)] = part
            self.describe(TO_SERVER, slot, length=len(part), flags=NEXT * (number < len(parts)))
        self.set_index(TO_SERVER + HEAD, head)


class Server(Peer):
    def shake_hands(self):
        """Gives the offset of the ring to the client."""
        self.send(HELLO, "32s5HB", b"peer", VERSION, VERSION, 0, 0, 0, LOG2_SLOTS)
        while (message := self.receive())[0] != CONNECT:
            if message[0] == ADD_REGION:
                self.memory = mmap.mmap(self.files[-1], 0)
            elif message[0] == ADD_RING and message[1][0] == 0:
                ring = struct.unpack_from("=I", message[1], 6)[0]
            self.send(ACK)
        self.offered_at_connect = self.index(ring + HEAD)
        # As DPDK's server does.
        self.set_index(ring + HEAD, 0)
        self.send(CONNECTED)
        return ring
