//! A skill's `set` table.

use duta_trust::CallExpression;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use toml::{Table, Value};

/// The path and the value of each field that is set.
#[derive(Clone)]
pub(crate) struct SetFields(pub(crate) Vec<(String, SetValue)>);

#[derive(Clone)]
pub(crate) enum SetValue {
    Expression(CallExpression),
    Constant(serde_json::Value),
}

impl<'de> Deserialize<'de> for SetFields {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut fields = Self(Vec::new());
        fields.add("", Table::deserialize(deserializer)?).map(|()| fields).map_err(D::Error::custom)
    }
}

impl SetFields {
    /// TOML reads a key with dots as tables within tables, so their names are joined again.
    fn add(&mut self, prefix: &str, table: Table) -> Result<(), String> {
        for (name, value) in table {
            let path = format!("{prefix}{name}");
            let value = match value {
                Value::Table(inner) if !inner.is_empty() => {
                    self.add(&format!("{path}."), inner)?;
                    continue;
                }
                Value::String(text) => SetValue::Expression(text.parse().map_err(|why| {
                    format!("`set.{path}`: {why}. A constant text takes quotes of its own, as in \"'acme'\"")
                })?),
                Value::Datetime(time) => SetValue::Constant(time.to_string().into()),
                constant => SetValue::Constant(constant.try_into().map_err(|why| format!("`set.{path}`: {why}"))?),
            };
            self.0.push((path, value));
        }
        Ok(())
    }
}
