//! The flags with which `duta send` pays.

use std::env;
use std::path::PathBuf;

use duta::x402::{Address, Network, Payer, Wallet};
use duta_config::read::read_text;

use super::failure::{ClientFailure, usage};

/// The variable with the wallet's key. No flag takes the key, since other users can read a command line.
const KEY: &str = "DUTA_PAY_KEY";

#[derive(clap::Args)]
#[command(next_help_heading = "Paying, by x402")]
pub(super) struct PayFlags {
    /// Pay, once, if the task asks. With --task-id and no message, pay for that task
    #[arg(long, requires_all = ["pay_network", "pay_asset", "pay_max", "pay_budget"])]
    pay: bool,
    /// The one network to pay on, such as eip155:8453
    #[arg(long, value_name = "NETWORK", env = "DUTA_PAY_NETWORK")]
    pay_network: Option<Network>,
    /// The one token to pay in
    #[arg(long, value_name = "ADDRESS", env = "DUTA_PAY_ASSET")]
    pay_asset: Option<Address>,
    /// The most for this call, in the token's smallest unit
    #[arg(long, value_name = "AMOUNT", env = "DUTA_PAY_MAX")]
    pay_max: Option<u128>,
    /// The most for all calls together, with those before
    #[arg(long, value_name = "AMOUNT", env = "DUTA_PAY_BUDGET")]
    pay_budget: Option<u128>,
    /// A file with the wallet's key in hex [default: the variable DUTA_PAY_KEY has the key]
    #[arg(long, value_name = "FILE")]
    pay_key: Option<PathBuf>,
    /// Where the running sum is kept [default: ~/.config/duta/spent.json]
    #[arg(long, value_name = "FILE", env = "DUTA_PAY_TALLY")]
    pay_tally: Option<PathBuf>,
}

impl PayFlags {
    /// Returns a payer only if `--pay` was given. No variable can stand in for that flag.
    pub(super) fn payer(&self) -> Result<Option<Payer>, ClientFailure> {
        let Self {
            pay: true,
            pay_network: Some(network),
            pay_asset: Some(asset),
            pay_max: Some(max),
            pay_budget: Some(budget),
            ..
        } = *self
        else {
            return Ok(None);
        };
        let key = match &self.pay_key {
            Some(file) => read_text(file),
            None => {
                env::var(KEY).map_err(|_| format!("give the wallet's key with --pay-key or {KEY}"))
            }
        };
        let wallet: Wallet = key.map_err(usage)?.parse().map_err(usage)?;
        let own = || duta_client::Contacts::of_user().beside("spent.json");
        let tally = self.pay_tally.clone().or_else(own);
        let tally = tally.ok_or_else(|| usage("there is no home directory; give --pay-tally"))?;
        Ok(Some(Payer::new(wallet, network, asset).limits(max, budget).tally_in(tally)))
    }
}
