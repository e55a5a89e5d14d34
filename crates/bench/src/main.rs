//! Runs Sluicegate and its peers alternately, and prints the ratios. `scripts/bench` starts it.

mod grpc_load;
mod http_load;
mod machine;
mod report;
mod rows;

use std::process::ExitCode;

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, probe @ ..] = &wanted[..]
        && flag == rows::footprint::PROBE_FLAG
    {
        rows::footprint::probe(probe);
        return ExitCode::SUCCESS;
    }
    let names: Vec<_> = rows::GROUPS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no group {unknown:?}: choose from {}", names.join(", "));
        return ExitCode::FAILURE;
    }

    report::heading();
    for (name, run) in rows::GROUPS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            machine::pin_this_thread(machine::Core::Load);
            run();
        }
    }
    ExitCode::SUCCESS
}
