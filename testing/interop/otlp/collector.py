"""An OTLP receiver on OpenTelemetry's own protobuf package.

It takes `http` or `grpc`, prints its URL, and then prints each span that it gets as a line of JSON.
"""

import gzip
import json
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    DESCRIPTOR,
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

lock = threading.Lock()


def plain(attributes: Iterable[KeyValue]) -> dict[str, str | int]:
    return {it.key: it.value.string_value or it.value.int_value for it in attributes}


def show(request: ExportTraceServiceRequest, headers: dict[str, str]) -> None:
    for source in request.resource_spans:
        for span in (span for scope in source.scope_spans for span in scope.spans):
            line = {
                "resource": plain(source.resource.attributes),
                "trace": span.trace_id.hex(),
                "id": span.span_id.hex(),
                "parent": span.parent_span_id.hex(),
                "state": span.trace_state,
                "name": span.name,
                "kind": Span.SpanKind.Name(span.kind).removeprefix("SPAN_KIND_"),
                "failed": span.status.code == Status.STATUS_CODE_ERROR,
                "attributes": plain(span.attributes),
                "headers": headers,
            }
            with lock:
                print(json.dumps(line), flush=True)


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        if self.path != "/v1/traces" or self.headers["content-type"] != "application/x-protobuf":
            return self.send_error(404)
        if self.headers["content-encoding"] == "gzip":
            body = gzip.decompress(body)
        show(ExportTraceServiceRequest.FromString(body), dict(self.headers))
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()


def export(
    request: ExportTraceServiceRequest, context: grpc.ServicerContext
) -> ExportTraceServiceResponse:
    show(request, {key: str(value) for key, value in context.invocation_metadata()})
    return ExportTraceServiceResponse()


if sys.argv[1] == "http":
    listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(f"http://127.0.0.1:{listener.server_port}", flush=True)
    listener.serve_forever()
method = grpc.unary_unary_rpc_method_handler(
    export, ExportTraceServiceRequest.FromString, ExportTraceServiceResponse.SerializeToString
)
service = DESCRIPTOR.services_by_name["TraceService"].full_name
handlers = [grpc.method_handlers_generic_handler(service, {"Export": method})]
server = grpc.server(ThreadPoolExecutor(), handlers)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
print(f"http://127.0.0.1:{port}", flush=True)
server.wait_for_termination()
