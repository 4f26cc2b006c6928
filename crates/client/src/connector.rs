//! The connector that a builder's egress rules and certificates make.

use duta_net::{Connector, Egress};

use crate::{ClientBuilder, ClientError, invalid_option};

impl ClientBuilder {
    pub(crate) async fn build_connector(&self) -> Result<Connector, ClientError> {
        let rules = self.egress.iter().map(|rule| {
            rule.parse().map_err(|why| invalid_option(format!("egress rule {rule:?}: {why}")))
        });
        let egress: Egress = rules.collect::<Result<_, _>>()?;
        let mut connector = Connector::new(egress).map_err(ClientError::net)?;
        for file in &self.ca_files {
            let unusable = |why: &dyn std::fmt::Display| {
                invalid_option(format!("cannot use the CA file {}: {why}", file.display()))
            };
            let pem = duta_trust::text_file::read_pem(file).map_err(|why| unusable(&why))?;
            connector = connector.trusting(&pem).ok_or_else(|| unusable(&"no PEM certificate"))?;
        }
        if let Some(files) = &self.credentials.certificate {
            let mut pem = Vec::new();
            for file in files {
                let unreadable =
                    |why| invalid_option(format!("cannot read {}: {why}", file.display()));
                pem.extend(duta_trust::text_file::read_pem(file).map_err(unreadable)?);
                pem.push(b'\n');
                if files[0] == files[1] {
                    break;
                }
            }
            connector = connector.presenting(&pem).ok_or_else(|| {
                invalid_option("the client certificate and its key must both be PEM, and match")
            })?;
        }
        Ok(if self.insecure { connector.insecure() } else { connector })
    }
}
