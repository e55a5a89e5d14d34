use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use sluicegate::Rules;

#[derive(Args)]
pub(crate) struct Validate {
    /// The rules file
    #[arg(env = "SLUICEGATE_RULES")]
    file: PathBuf,
}

impl Validate {
    pub(super) fn run(self) -> Result<()> {
        let rules = Rules::load(&self.file)?;
        rules.warnings().iter().for_each(|warning| eprintln!("warning: {warning}"));
        let count = rules.names().len();
        let plural = if count == 1 { "" } else { "s" };
        println!("{} is valid: {count} rule{plural}", self.file.display());
        Ok(())
    }
}
