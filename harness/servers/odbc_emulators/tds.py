"""The server side of the subset of TDS 7.4 that FreeTDS uses."""

import socket
import ssl
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum

Value = int | float | str | bytes | None

_PACKET_BYTES = 4096
_COLLATION = bytes([0x09, 0x04, 0x00, 0x26, 0x00])  # A UTF-8 collation.
_UNLIMITED = 0xFFFF
_NULL_LENGTH = 2**64 - 1
_INTEGER, _FLOAT, _BINARY, _TEXT, _WIDE_TEXT = 0x26, 0x6D, 0xA5, 0xA7, 0xE7
_OLD_WIDE_TEXT = 0x63


class Request(IntEnum):
    BATCH = 1
    CALL = 3
    ATTENTION = 6
    BULK_LOAD = 7
    TRANSACTION = 14
    LOGIN = 16
    PRELOGIN = 18


class Procedure(IntEnum):
    EXECUTE_SQL = 10
    PREPARE = 11
    EXECUTE = 12
    PREPARE_AND_EXECUTE = 13
    UNPREPARE = 15


class Done(IntEnum):
    BATCH = 0xFD
    CALL = 0xFE
    IN_CALL = 0xFF


class ColumnMetadata(Enum):
    """The encoded type declaration of a result column."""

    INTEGER = bytes([_INTEGER, 8])
    FLOAT = bytes([_FLOAT, 8])
    SHORT_BYTES = struct.pack("<BH", _BINARY, 4000)
    BYTES = struct.pack("<BH", _BINARY, _UNLIMITED)
    TEXT = struct.pack("<BH", _WIDE_TEXT, _UNLIMITED) + _COLLATION


@dataclass(frozen=True)
class RpcRequest:
    procedure: Procedure
    values: list[Value]
    binary: list[bool]


@dataclass(frozen=True)
class Login:
    user: str
    password: str
    database: str


class Channel:
    def __init__(self, connection: socket.socket, tls_context: ssl.SSLContext | None) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = connection
        self._input = connection.makefile("rb")
        self._tls_context = tls_context
        self._tls: ssl.SSLObject | None = None
        self._tls_input, self._tls_output = ssl.MemoryBIO(), ssl.MemoryBIO()

    def answer_prelogin(self) -> None:
        """With a `tls_context`, also performs the TLS handshake, which travels in TDS packets."""
        self.reply(_encode_prelogin(has_tls=self._tls_context is not None))
        if self._tls_context is None:
            return
        tls = self._tls_context.wrap_bio(self._tls_input, self._tls_output, server_side=True)
        for _, body in self.requests():
            self._tls_input.write(body)
            try:
                tls.do_handshake()
            except ssl.SSLWantReadError:
                self.reply(self._tls_output.read(), Request.PRELOGIN)
            else:
                self.reply(self._tls_output.read(), Request.PRELOGIN)
                self._tls = tls
                return

    def _read(self, size: int) -> bytes:
        if self._tls is None:
            return self._input.read(size)
        data = b""
        while len(data) < size:
            try:
                part = self._tls.read(size - len(data))
                data += part
            except ssl.SSLWantReadError:
                self._tls_input.write(part := self._input.read1())
            if not part:
                break
        return data

    def _write(self, data: bytes) -> None:
        if self._tls is not None:
            self._tls.write(data)
            data = self._tls_output.read()
        self._socket.sendall(data)

    def requests(self) -> Iterator[tuple[Request, bytes]]:
        body = bytearray()
        while len(header := self._read(8)) == 8:
            kind, status, length = struct.unpack(">BBH4x", header)
            body += (part := self._read(length - 8))
            if len(part) < length - 8:
                return
            if status & 1:
                yield Request(kind), bytes(body)
                body.clear()

    def reply(self, body: bytes, packet_type: int = 4) -> None:
        payload_size = _PACKET_BYTES - 8
        packets = []
        for start in range(0, len(body), payload_size):
            part = body[start : start + payload_size]
            is_last = start + payload_size >= len(body)
            packets.append(struct.pack(">BBHH2x", packet_type, is_last, len(part) + 8, 51) + part)
        self._write(b"".join(packets))


class _Reader:
    def __init__(self, data: bytes, has_headers: bool = True) -> None:
        self._data = data
        self._at = int.from_bytes(data[:4], "little") if has_headers else 0

    def more(self) -> bool:
        return self._at < len(self._data)

    def skips(self, byte: int) -> bool:
        found = self.more() and self._data[self._at] == byte
        self._at += found
        return found

    def take(self, size: int) -> bytes:
        self._at += size
        return self._data[self._at - size : self._at]

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def name(self) -> None:
        self.take(2 * self.number(1))

    def type(self) -> tuple[int, int]:
        kind = self.number(1)
        size = self.number({_INTEGER: 1, _FLOAT: 1, _OLD_WIDE_TEXT: 4}.get(kind, 2))
        if kind in (_TEXT, _WIDE_TEXT, _OLD_WIDE_TEXT):
            self.take(len(_COLLATION))
        elif kind not in (_INTEGER, _FLOAT, _BINARY):
            raise ValueError(f"type {kind:#x} is not known")
        return kind, size

    def value(self, kind: int, size: int) -> Value:
        if kind in (_INTEGER, _FLOAT):
            data = self.take(self.number(1))
            if data and kind == _FLOAT:
                return float(struct.unpack("<d", data)[0])
            return int.from_bytes(data, "little", signed=True) if data else None
        if size == _UNLIMITED and kind != _OLD_WIDE_TEXT:
            if self.number(8) == _NULL_LENGTH:
                return None
            data = b"".join(iter(lambda: self.take(self.number(4)), b""))
        else:
            width = 4 if kind == _OLD_WIDE_TEXT else 2
            if (length := self.number(width)) == 256**width - 1:
                return None
            if length > size:
                raise ValueError(f"a value of {length} bytes was declared with {size}")
            data = self.take(length)
        return data if kind == _BINARY else data.decode("utf-8" if kind == _TEXT else "utf-16le")


def read_login(body: bytes) -> Login:
    def field(offset: int) -> bytes:
        start, length = struct.unpack_from("<HH", body, offset)
        return body[start : start + 2 * length]

    password = bytes((byte ^ 0xA5) >> 4 | (byte ^ 0xA5) << 4 & 0xF0 for byte in field(44))
    return Login(*(part.decode("utf-16le") for part in (field(40), password, field(68))))


def read_batch(body: bytes) -> str:
    return _Reader(body).take(len(body)).decode("utf-16le")


def read_transaction(body: bytes) -> tuple[str, bool]:
    """Returns the transaction verb, and whether a transaction is open afterwards."""
    reader = _Reader(body)
    verb = {5: "begin", 7: "commit", 8: "rollback"}[reader.number(2)]
    if verb == "begin":
        return verb, True
    reader.name()
    return verb, bool(reader.number(1))


def read_calls(body: bytes) -> Iterator[RpcRequest]:
    reader = _Reader(body)
    while reader.more():
        if (length := reader.number(2)) == _UNLIMITED:
            procedure = Procedure(reader.number(2))
        else:
            procedure = Procedure[reader.take(2 * length).decode("utf-16le")[3:].upper()]
        call = RpcRequest(procedure, [], [])
        reader.take(2)
        while reader.more() and not reader.skips(0xFF):
            reader.name()
            reader.take(1)
            kind, size = reader.type()
            call.values.append(reader.value(kind, size))
            call.binary.append(kind == _BINARY)
        yield call


def read_bulk_load(body: bytes) -> Iterator[list[Value]]:
    reader = _Reader(body, has_headers=False)
    reader.take(1)
    types = []
    for _ in range(reader.number(2)):
        reader.take(6)
        types.append(reader.type())
        reader.name()
    while reader.skips(0xD1):
        yield [reader.value(*declared) for declared in types]


def _encode_prelogin(has_tls: bool) -> bytes:
    """Encodes the server version, and whether encryption is on or unsupported."""
    options = bytes([16, 0, 0, 0, 0, 0, 1 if has_tls else 2])
    return struct.pack(">BHHBHHB", 0, 11, 6, 1, 17, 1, 0xFF) + options


def encode_login_ack() -> bytes:
    version = (
        b"\x01\x74\x00\x00\x04" + _encode_short_text("Microsoft SQL Server") + bytes([16, 0, 0, 0])
    )
    return (
        _encode_sized_token(0xAD, version)
        + _encode_sized_token(0xE3, bytes([7, 5, *_COLLATION, 0]))
        + done(Done.BATCH)
    )


def done(token: Done, rows: int | None = None, more: bool = False, failed: bool = False) -> bytes:
    status = more | failed << 1 | (rows is not None) << 4
    return struct.pack("<BHHQ", token, status, 0, rows or 0)


def encode_attention_ack() -> bytes:
    return struct.pack("<BHHQ", Done.BATCH, 0x20, 0, 0)


def error(code: int, message: str) -> bytes:
    text = message[:1000].encode("utf-16le")
    return _encode_sized_token(
        0xAA, struct.pack("<iBBH", code, 1, 16, len(text) // 2) + text + bytes(6)
    )


def encode_return_status(handle: int | None = None) -> bytes:
    """Encodes an RPC's return status, and the output parameter for a prepared `handle`."""
    status = struct.pack("<Bi", 0x79, 0)
    if handle is None:
        return status
    return status + struct.pack("<BHBBIHBBBi", 0xAC, 0, 0, 1, 0, 1, _INTEGER, 4, 4, handle)


def result(forms: Sequence[ColumnMetadata], rows: Iterable[Sequence[Value]]) -> bytes:
    parts = [struct.pack("<BH", 0x81, len(forms))]
    for number, form in enumerate(forms):
        parts.append(struct.pack("<IH", 0, 1) + form.value + _encode_short_text(f"c{number}"))
    for row in rows:
        parts += [b"\xd1", *map(_encode_cell, forms, row, strict=True)]
    return b"".join(parts)


def _encode_cell(form: ColumnMetadata, value: Value) -> bytes:
    if form in (ColumnMetadata.INTEGER, ColumnMetadata.FLOAT):
        pattern = "<Bq" if form is ColumnMetadata.INTEGER else "<Bd"
        return b"\0" if value is None else struct.pack(pattern, 8, value)
    if value is None:
        return struct.pack("<Q", _NULL_LENGTH)
    data = value if isinstance(value, bytes) else str(value).encode("utf-16le")
    return struct.pack("<QI", len(data), len(data)) + (data + bytes(4) if data else b"")


def _encode_short_text(text: str) -> bytes:
    return bytes([len(text)]) + text.encode("utf-16le")


def _encode_sized_token(token: int, body: bytes) -> bytes:
    return struct.pack("<BH", token, len(body)) + body
