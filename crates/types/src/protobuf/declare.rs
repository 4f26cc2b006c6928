//! The macro that declares messages.
//!
//! `prost` derives no descriptors, and reflection needs them. So one declaration gives a message
//! its `prost` struct, its ProtoJSON and its descriptor, and the three cannot disagree.

/// Declares messages. A field is `NUMBER name: TYPE`, with the types that `field_type!` lists.
///
/// `as` gives a field's JSON name, where that is not the camel case of its name. A oneof comes
/// first, and names its field, its enum and its variants. `named` gives a variant's name in the
/// proto, where that is not the snake case of the variant.
macro_rules! messages {
    ($($name:ident {
        $(oneof $oneof:ident: $choice:ident {
            $($tag:literal $variant:ident $(named $proto:literal)?: $variant_type:ident),* $(,)?
        })?
        $($number:literal $field:ident $(as $json:literal)?: $($field_type:ident)+),* $(,)?
    })*) => {$(
        $(declare!([enum $choice] [] $({ $tag $variant [$($proto)?] [$variant_type] })*);)?
        declare!(
            [struct $name $($oneof $choice [$($tag),*])?] []
            $({ $number $field [$($json)?] [$($field_type)+] })*
        );
    )*};
}

/// Gives `declare!` a field's label, the type of one value, the field's own type and its attributes.
#[rustfmt::skip]
macro_rules! field_type {
    ([string] $then:tt)             => { declare!([Singular String, String, prost(string)] $then); };
    ([bool] $then:tt)               => { declare!([Singular bool, bool, prost(bool)] $then); };
    ([int32] $then:tt)              => { declare!([Singular i32, i32, prost(int32)] $then); };
    ([int64] $then:tt)              => { declare!([Singular i64, i64, prost(int64), serde(with = "int64_field")] $then); };
    ([bytes] $then:tt)              => { declare!([Singular Bytes, Bytes, prost(bytes = "bytes"), serde(with = "base64_field")] $then); };
    ([Role] $then:tt)               => { declare!([Singular Role, i32, prost(int32), serde(with = "Role")] $then); };
    ([TaskState] $then:tt)          => { declare!([Singular TaskState, i32, prost(int32), serde(with = "TaskState")] $then); };
    ([$of:ident] $then:tt)          => { declare!([Singular $of, Option<$of>, prost(message)] $then); };
    ([optional string] $then:tt)    => { declare!([Optional String, Option<String>, prost(string, optional)] $then); };
    ([optional bool] $then:tt)      => { declare!([Optional bool, Option<bool>, prost(bool, optional)] $then); };
    ([optional int32] $then:tt)     => { declare!([Optional i32, Option<i32>, prost(int32, optional)] $then); };
    ([optional int64] $then:tt)     => { declare!([Optional i64, Option<i64>, prost(int64, optional), serde(with = "int64_field")] $then); };
    ([repeated string] $then:tt)    => { declare!([Repeated String, Vec<String>, prost(string, repeated)] $then); };
    ([repeated $of:ident] $then:tt) => { declare!([Repeated $of, Vec<$of>, prost(message, repeated)] $then); };
    ([map string] $then:tt)         => { declare!([Map String, BTreeMap<String, String>, prost(btree_map = "string, string")] $then); };
    ([map $of:ident] $then:tt)      => { declare!([Map $of, BTreeMap<String, $of>, prost(btree_map = "string, message")] $then); };
}

/// Resolves the fields one at a time, since a macro cannot expand to an attribute. The last two
/// rules then write the struct or the enum.
macro_rules! declare {
    ($item:tt $done:tt { $number:tt $name:ident $rename:tt $field_type:tt } $($rest:tt)*) => {
        field_type!($field_type ($item $done [$number $name $rename] $($rest)*));
    };
    ([$($resolved:tt)*] ($item:tt [$($done:tt)*] [$($field:tt)*] $($rest:tt)*)) => {
        declare!($item [$($done)* { $($field)* $($resolved)* }] $($rest)*);
    };
    ([struct $name:ident $($oneof:ident $choice:ident [$($tag:tt),*])?] [$({
        $number:tt $field:ident [$($json:tt)?] $label:ident $of:ty, $type:ty, $($attribute:meta),*
    })*]) => {
        #[derive(PartialEq, prost::Message, serde::Serialize, serde::Deserialize)]
        #[prost(skip_debug)]
        #[serde(default, rename_all = "camelCase")]
        pub(crate) struct $name {
            $(
                #[prost(oneof($choice), tags($($tag),*))]
                #[serde(flatten)]
                pub(crate) $oneof: Option<$choice>,
            )?
            $(
                $(#[$attribute])*
                #[prost(tag = $number)]
                #[serde(skip_serializing_if = "crate::proto_json::is_default" $(, rename = $json)?)]
                pub(crate) $field: $type,
            )*
        }

        impl Describe for $name {
            fn describe(file: &mut FileDescriptorProto) -> FieldType {
                let oneofs = [$((stringify!($oneof), $choice::FIELDS))?];
                let fields = [$(DeclaredField {
                    number: $number,
                    name: stringify!($field),
                    json_name: [$($json,)? stringify!($field)][0],
                    label: FieldLabel::$label,
                    describe: <$of>::describe,
                }),*];
                describe_message(file, stringify!($name), &oneofs, &fields)
            }
        }
    };
    ([enum $name:ident] [$({
        $number:tt $variant:ident [$($proto:tt)?] $label:ident $of:ty, $type:ty, $($attribute:meta),*
    })*]) => {
        #[derive(PartialEq, prost::Oneof, serde::Serialize, serde::Deserialize)]
        #[prost(skip_debug)]
        #[serde(rename_all = "camelCase")]
        #[allow(clippy::enum_variant_names, reason = "the variants have the proto's names")]
        #[allow(clippy::large_enum_variant, reason = "a message lives only until it is converted")]
        pub(crate) enum $name {
            $($(#[$attribute])* #[prost(tag = $number)] $variant($of),)*
        }

        impl $name {
            const FIELDS: &[DeclaredField] = &[$(DeclaredField {
                number: $number,
                name: [$($proto,)? stringify!($variant)][0],
                json_name: stringify!($variant),
                label: FieldLabel::$label,
                describe: <$of>::describe,
            }),*];
        }
    };
}
