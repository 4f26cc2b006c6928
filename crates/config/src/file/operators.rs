//! The `[[operators]]` tables.

use duta_server::Operator;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::ConfigText;
use super::auth::sha256_digest;
use crate::ConfigError;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct OperatorTable {
    /// The name that the audit trail gives.
    #[schemars(with = "String")]
    pub(crate) name: Spanned<String>,
    /// The digest of the person's token, in hex.
    #[schemars(with = "String")]
    pub(crate) sha256: Spanned<String>,
}

impl OperatorTable {
    fn build(&self, text: &ConfigText) -> Result<Operator, ConfigError> {
        let Self { name, sha256 } = self;
        Operator::check_name(name.get_ref()).map_err(|error| text.at(name.span(), error))?;
        Ok(Operator { name: name.get_ref().as_str().into(), sha256: sha256_digest(sha256, text)? })
    }
}

pub(crate) fn build_operators(
    tables: &[OperatorTable],
    text: &ConfigText,
) -> Result<Vec<Operator>, ConfigError> {
    tables.iter().map(|table| table.build(text)).collect()
}
