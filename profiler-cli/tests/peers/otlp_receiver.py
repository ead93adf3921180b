"""Reads OTLP profiles with OpenTelemetry's own classes, and prints each request as a line of JSON.

usage: otlp_receiver.py FILE
       otlp_receiver.py http|grpc PORT REPLY...

The replies are given in turn, and then every request is taken.
"""

import gzip
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import grpc
from google.rpc import error_details_pb2, status_pb2
from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as messages
from opentelemetry.proto.collector.profiles.v1development import (
    profiles_service_pb2_grpc as service,
)

THROTTLE_SECONDS = 2
FAILURES = {
    "throttle": (429, grpc.StatusCode.RESOURCE_EXHAUSTED),
    "unavailable": (503, grpc.StatusCode.UNAVAILABLE),
    "too-large": (413, grpc.StatusCode.RESOURCE_EXHAUSTED),
    "internal": (500, grpc.StatusCode.INTERNAL),
}
replies = iter(sys.argv[3:])


def plain(value):
    kind = value.WhichOneof("value")
    return (
        [plain(it) for it in value.array_value.values]
        if kind == "array_value"
        else getattr(value, kind)
    )


def check_tables(tables):
    assert tables.string_table[0] == "" and len(set(tables.string_table)) == len(
        tables.string_table
    )
    assert not any(tables.link_table[0].trace_id + tables.link_table[0].span_id)
    for name in ["mapping", "location", "function", "attribute", "stack"]:
        entries = [entry.SerializeToString() for entry in getattr(tables, f"{name}_table")]
        assert entries[0] == b"" and len(set(entries)) == len(entries), name


def describe(request):
    tables, text = request.dictionary, request.dictionary.string_table
    check_tables(tables)

    def attributes(owner):
        pairs = [tables.attribute_table[index] for index in owner.attribute_indices]
        named = {text[pair.key_strindex]: plain(pair.value) for pair in pairs}
        assert len(named) == len(pairs)
        return named

    def place(location):
        mapping = tables.mapping_table[location.mapping_index]
        functions = [(tables.function_table[line.function_index], line) for line in location.lines]
        lines = [
            [text[it.name_strindex], text[it.filename_strindex], line.line]
            for it, line in functions
        ]
        file = {"file": text[mapping.filename_strindex], "address": location.address}
        return {"lines": lines, **file, **attributes(location), **attributes(mapping)}

    profiles, places = [], [place(location) for location in tables.location_table]
    for resource in request.resource_profiles:
        [scope] = resource.scope_profiles
        [profile] = scope.profiles
        span = range(profile.time_unix_nano, profile.time_unix_nano + profile.duration_nano)
        assert len(profile.profile_id) == (16 if span else 0)
        samples = []
        for sample in profile.samples:
            times, stack = (
                list(sample.timestamps_unix_nano),
                tables.stack_table[sample.stack_index].location_indices,
            )
            assert all(it in span for it in times) and len(times) in (0, len(sample.values))
            samples.append(
                {
                    "times": times,
                    "values": list(sample.values),
                    "depth": sum(len(places[index]["lines"]) for index in stack),
                    "leaf": places[stack[0] if stack else 0],
                    **attributes(sample),
                }
            )
        kind = [text[profile.sample_type.type_strindex], text[profile.sample_type.unit_strindex]]
        described = {pair.key: plain(pair.value) for pair in resource.resource.attributes}
        profiles.append(
            {"type": kind, "resource": described, "samples": samples, **attributes(profile)}
        )
    return {"bytes": request.ByteSize(), "profiles": profiles}


def receive(request, headers):
    """Returns the name of the reply, and the response or the status."""
    reply = next(replies, "ok")
    print(
        json.dumps(
            {"at": time.monotonic(), "reply": reply, "headers": headers, **describe(request)}
        ),
        flush=True,
    )
    if reply in FAILURES:
        return reply, status_pb2.Status(code=FAILURES[reply][1].value[0], message=f"it is {reply}")
    response = messages.ExportProfilesServiceResponse()
    if reply == "partial":
        response.partial_success.rejected_profiles = 1
        response.partial_success.error_message = "over \x1b[31mquota"
    return reply, response


class OverHttp(BaseHTTPRequestHandler):
    def do_POST(self):
        assert (self.path, self.headers["Content-Type"]) == (
            "/v1development/profiles",
            "application/x-protobuf",
        )
        body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        reply, answer = receive(messages.ExportProfilesServiceRequest.FromString(body), headers)
        self.send_response(FAILURES.get(reply, [200])[0])
        if reply == "throttle":
            self.send_header("Retry-After", str(THROTTLE_SECONDS))
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", str(answer.ByteSize()))
        self.end_headers()
        self.wfile.write(answer.SerializeToString())

    def log_message(self, *_):
        pass


class OverGrpc(service.ProfilesServiceServicer):
    def Export(self, request, context):
        reply, answer = receive(request, dict(context.invocation_metadata()))
        if reply == "throttle":
            answer.details.add().Pack(
                error_details_pb2.RetryInfo(retry_delay={"seconds": THROTTLE_SECONDS})
            )
            context.set_trailing_metadata([("grpc-status-details-bin", answer.SerializeToString())])
        if reply in FAILURES:
            context.abort(FAILURES[reply][1], answer.message)
        return answer


if len(sys.argv) == 2:
    print(
        json.dumps(
            describe(
                messages.ExportProfilesServiceRequest.FromString(Path(sys.argv[1]).read_bytes())
            )
        )
    )
elif sys.argv[1] == "http":
    HTTPServer(("127.0.0.1", int(sys.argv[2])), OverHttp).serve_forever()
else:
    server = grpc.server(ThreadPoolExecutor(1))
    service.add_ProfilesServiceServicer_to_server(OverGrpc(), server)
    server.add_insecure_port(f"127.0.0.1:{sys.argv[2]}")
    server.start()
    server.wait_for_termination()
