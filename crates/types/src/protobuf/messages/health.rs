//! `grpc.health.v1`.

use super::*;

/// The service.
pub static FILE: File = File {
    name: "grpc/health/v1/health.proto",
    package: "grpc.health.v1",
    service: "Health",
    methods: &[
        Method("Check", &HealthCheckRequest, &HealthCheckResponse, Unary),
        Method("Watch", &HealthCheckRequest, &HealthCheckResponse, Streamed),
    ],
    types: &[],
};

static ServingStatus: Type = Type {
    name: "HealthCheckResponse.ServingStatus",
    kind: Kind::Enum(&["UNKNOWN", "SERVING", "NOT_SERVING", "SERVICE_UNKNOWN"]),
};

messages! {
    pub HealthCheckRequest { 1 service: STRING }
    pub HealthCheckResponse { 1 status: ServingStatus }
}
