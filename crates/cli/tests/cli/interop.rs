//! Duta and the official SDKs, each calling the other. The SDKs' side is under `interop/`.

mod agents;
mod caller;
mod callers;
mod sdk;

/// Makes each behaviour a test of its own for each SDK and wire.
macro_rules! on_every_sdk {
    ($($behaviour:ident),* $(,)?) => {$(
        mod $behaviour {
            $crate::interop::on_every_sdk!(@tests $behaviour:
                python_json_rpc(Python, JsonRpc, V1_0),
                python_http_json(Python, HttpJson, V1_0),
                python_grpc(Python, Grpc, V1_0),
                python_0_3_json_rpc(Python, JsonRpc, V0_3),
                python_0_3_http_json(Python, HttpJson, V0_3),
                python_0_3_grpc(Python, Grpc, V0_3),
                js_json_rpc(Js, JsonRpc, V1_0),
                js_http_json(Js, HttpJson, V1_0),
                js_grpc(Js, Grpc, V1_0),
                js_0_3_json_rpc(Js, JsonRpc, V0_3),
                js_0_3_http_json(Js, HttpJson, V0_3),
                js_0_3_grpc(Js, Grpc, V0_3),
                rust_json_rpc(Rust, JsonRpc, V1_0),
                rust_http_json(Rust, HttpJson, V1_0),
                rust_grpc(Rust, Grpc, V1_0));
        }
    )*};
    (@tests $behaviour:ident: $($name:ident($language:ident, $binding:ident, $version:ident)),*) => {$(
        #[tokio::test]
        async fn $name() {
            super::$behaviour($crate::interop::sdk::Sdk {
                language: $crate::interop::sdk::Language::$language,
                binding: duta_types::Binding::$binding,
                version: duta_types::Version::$version,
            })
            .await;
        }
    )*};
}

use on_every_sdk;
