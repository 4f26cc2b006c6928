//! Duta and the official SDKs, each calling the other. The SDKs' side is under `testing/interop/`.

mod agents;
mod caller;
mod callers;
pub(crate) mod sdk;
mod upstreams;

/// Makes each behaviour a test of its own for each SDK and wire.
macro_rules! on_every_sdk {
    ($($behaviour:ident),* $(,)?) => {$(
        mod $behaviour {
            $crate::interop::on_every_sdk!(@tests $behaviour:
                python_json_rpc(Python, V1_0, JsonRpc, V1_0),
                python_http_json(Python, V1_0, HttpJson, V1_0),
                python_grpc(Python, V1_0, Grpc, V1_0),
                python_in_0_3_json_rpc(Python, V1_0, JsonRpc, V0_3),
                python_in_0_3_http_json(Python, V1_0, HttpJson, V0_3),
                python_in_0_3_grpc(Python, V1_0, Grpc, V0_3),
                old_python_json_rpc(Python, V0_3, JsonRpc, V0_3),
                old_python_http_json(Python, V0_3, HttpJson, V0_3),
                old_python_grpc(Python, V0_3, Grpc, V0_3),
                js_json_rpc(Js, V1_0, JsonRpc, V1_0),
                js_http_json(Js, V1_0, HttpJson, V1_0),
                js_grpc(Js, V1_0, Grpc, V1_0),
                js_in_0_3_json_rpc(Js, V1_0, JsonRpc, V0_3),
                js_in_0_3_http_json(Js, V1_0, HttpJson, V0_3),
                js_in_0_3_grpc(Js, V1_0, Grpc, V0_3),
                old_js_json_rpc(Js, V0_3, JsonRpc, V0_3),
                old_js_http_json(Js, V0_3, HttpJson, V0_3),
                old_js_grpc(Js, V0_3, Grpc, V0_3),
                rust_json_rpc(Rust, V1_0, JsonRpc, V1_0),
                rust_http_json(Rust, V1_0, HttpJson, V1_0),
                rust_grpc(Rust, V1_0, Grpc, V1_0));
        }
    )*};
    (@tests $behaviour:ident: $($name:ident($language:ident, $release:ident, $binding:ident, $version:ident)),*) => {$(
        #[tokio::test]
        async fn $name() {
            super::$behaviour($crate::interop::sdk::Sdk {
                language: $crate::interop::sdk::Language::$language,
                release: duta_types::Version::$release,
                binding: duta_types::Binding::$binding,
                version: duta_types::Version::$version,
            })
            .await;
        }
    )*};
}

use on_every_sdk;
