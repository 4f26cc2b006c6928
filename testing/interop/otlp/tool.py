"""An MCP server on stdio, whose SDK reads the trace of each request and exports its own spans."""

from mcp.server.mcpserver import MCPServer
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)
server = MCPServer("Tool", log_level="WARNING")


@server.tool()
def shout(words: str) -> str:
    """Repeats the words in capitals."""
    return words.upper()


server.run()
