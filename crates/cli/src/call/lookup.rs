//! Looks an option up, first among the flags and then among the variables, and parses its value.

use duta_client::ClientBuilder;

use super::console::{Console, OutputFormat};
use super::environment::{OptionSources, OptionValue};
use super::failure::{ClientFailure, usage};
use super::options::ClientFlags;

impl OptionSources {
    /// Says which settings were left out, and why.
    pub(super) fn warn(&self, console: &Console) {
        self.warnings.iter().for_each(|warning| console.note("Warning", warning));
    }

    pub(super) fn format(&self, options: &ClientFlags) -> Result<OutputFormat, ClientFailure> {
        Ok(self.one("output", &options.output, str::parse)?.unwrap_or_default())
    }

    pub(crate) fn all(&self, flag: &str, values: &[String]) -> Vec<OptionValue> {
        if values.is_empty() {
            return self.get(flag).into_iter().collect();
        }
        let given = |text: &String| OptionValue { text: text.clone(), source: format!("--{flag}") };
        values.iter().map(given).collect()
    }

    pub(crate) fn list(&self, flag: &str, values: &[String]) -> Vec<OptionValue> {
        let split = |OptionValue { text, source }| {
            let item =
                |text: &str| OptionValue { text: text.trim().to_owned(), source: source.clone() };
            text.split(',').map(item).collect::<Vec<_>>()
        };
        self.all(flag, values).into_iter().flat_map(split).collect()
    }

    pub(crate) fn one<T, E: ToString>(
        &self,
        flag: &str,
        value: &Option<String>,
        read: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ClientFailure> {
        self.all(flag, value.as_slice()).first().map(|given| parse(given, read)).transpose()
    }

    /// Refuses an empty value, which is most often a shell variable that was not set.
    pub(crate) fn text(
        &self,
        flag: &str,
        value: &Option<String>,
    ) -> Result<Option<String>, ClientFailure> {
        self.one(flag, value, |text| match text {
            "" => Err("the value is empty; give one, or leave the flag out"),
            text => Ok(text.to_owned()),
        })
    }

    pub(crate) fn client_cert(
        &self,
        builder: ClientBuilder,
        cert: &Option<String>,
        key: &Option<String>,
    ) -> Result<ClientBuilder, ClientFailure> {
        match (self.text("client-cert", cert)?, self.text("client-key", key)?) {
            (Some(cert), key) => Ok(builder.client_cert(&cert, key.as_ref().unwrap_or(&cert))),
            (None, Some(_)) => Err(usage("--client-key needs --client-cert")),
            (None, None) => Ok(builder),
        }
    }

    /// Applies `--trust-origin` and `--egress-allow`.
    pub(crate) fn trusted(
        &self,
        builder: ClientBuilder,
        origins: &[String],
        addresses: &[String],
    ) -> ClientBuilder {
        let texts = |flag, values| self.list(flag, values).into_iter().map(|given| given.text);
        let builder = texts("trust-origin", origins).fold(builder, ClientBuilder::trust_origin);
        texts("egress-allow", addresses).fold(builder, ClientBuilder::egress_allow)
    }

    pub(super) fn switch(&self, flag: &str, given: bool) -> Result<bool, ClientFailure> {
        let read = |text: &str| match text.to_lowercase().as_str() {
            "1" | "true" | "yes" | "on" => Ok(true),
            "0" | "false" | "no" | "off" => Ok(false),
            _ => Err(format!("{text:?} is neither true nor false")),
        };
        Ok(given || self.one(flag, &None, read)?.unwrap_or_default())
    }
}

pub(super) fn parse<T, E: ToString>(
    given: &OptionValue,
    read: impl Fn(&str) -> Result<T, E>,
) -> Result<T, ClientFailure> {
    read(&given.text).map_err(|why| usage(format!("{}: {}", given.source, why.to_string())))
}
