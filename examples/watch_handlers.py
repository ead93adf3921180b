"""Prints each renderer's bytecode handler counts, second by second.

pip install -r examples/requirements.txt
python examples/watch_handlers.py [unix:/run/renderprof/renderprof.sock]
"""

import sys
from pathlib import Path

import grpc


def watch(address: str) -> None:
    # grpcio-tools compiles the .proto on the fly, and looks for it on the module path.
    sys.path.append(str(Path(__file__).resolve().parents[1] / "proto"))
    messages, services = grpc.protos_and_services("renderprof/v1/profiler.proto")

    # grpcio would send a socket's path as the authority, which is not valid HTTP/2.
    options = [("grpc.default_authority", "localhost")]
    with grpc.insecure_channel(address, options) as channel:
        profiler = services.ProfilerServiceStub(channel)
        request = messages.WatchHandlerCountsRequest(
            selector={"labels": {"process_type": "renderer"}}
        )
        for second in profiler.WatchHandlerCounts(request):
            counts = {count.handler: count.samples for count in second.counts}
            print(second.start_time.ToJsonString(), second.process.pid, counts, flush=True)


if __name__ == "__main__":
    watch(sys.argv[1] if len(sys.argv) > 1 else "unix:/run/renderprof/renderprof.sock")
