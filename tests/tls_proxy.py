"""Puts TLS in front of a gRPC server on loopback, and logs each request's `authorization` header.

Its arguments are its own port, the server's address, a certificate and its key.
"""

import asyncio
import contextlib
import ssl
import sys

import hpack

PREFACE_BYTES = 24
HEADERS = 1


async def requests(client: asyncio.StreamReader, server: asyncio.StreamWriter) -> None:
    server.write(await client.readexactly(PREFACE_BYTES))
    decoder = hpack.Decoder()
    while True:
        head = await client.readexactly(9)
        body = await client.readexactly(int.from_bytes(head[:3]))
        if head[3] == HEADERS:
            print("authorization:", dict(decoder.decode(body)).get("authorization"), file=sys.stderr)
        server.write(head + body)


async def replies(server: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
    while data := await server.read(65536):
        client.write(data)


async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    host, port = sys.argv[2].split(":")
    from_server, to_server = await asyncio.open_connection(host, int(port))
    with contextlib.closing(to_server), contextlib.suppress(EOFError, OSError):
        await asyncio.gather(requests(reader, to_server), replies(from_server, writer))


async def main() -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[3], sys.argv[4])
    context.set_alpn_protocols(["h2"])
    server = await asyncio.start_server(relay, "127.0.0.1", int(sys.argv[1]), ssl=context)
    print("listening", file=sys.stderr)
    await server.serve_forever()


asyncio.run(main())
