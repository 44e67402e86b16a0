"""A TCP relay that adds latency and nothing else: `delay_line.py LISTEN_PORT TARGET_PORT RTT`.

It runs as its own process, so that a benchmark does not measure the lab's interpreter.
"""

import asyncio
import contextlib
import sys
import time


async def carry(reader, writer, delay, not_before=0):
    in_flight = asyncio.Queue()

    async def receive():
        with contextlib.suppress(OSError):
            while data := await reader.read(1 << 20):
                in_flight.put_nowait((max(time.monotonic(), not_before) + delay, data))
        in_flight.put_nowait((time.monotonic() + delay, b""))

    async def deliver():
        while True:
            arrival, data = await in_flight.get()
            await asyncio.sleep(arrival - time.monotonic())
            if not data or writer.is_closing():
                writer.close()
                return
            writer.write(data)

    await asyncio.gather(receive(), deliver())


async def main(listen_port, target_port, rtt):
    async def connect(client_reader, client_writer):
        established = time.monotonic() + rtt  # the TCP handshake
        with contextlib.suppress(OSError), contextlib.closing(client_writer):
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", target_port, limit=1 << 22)
            await asyncio.gather(
                carry(client_reader, server_writer, rtt / 2, established), carry(server_reader, client_writer, rtt / 2)
            )

    server = await asyncio.start_server(connect, "127.0.0.1", listen_port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])))
