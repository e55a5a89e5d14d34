use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{Command, print};

#[derive(Args)]
pub(crate) struct Completions {
    /// The shell that will load the script
    shell: Shell,
}

impl Completions {
    pub(super) fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Command::command(), "sluicegate", &mut script);
        print(script)
    }
}
