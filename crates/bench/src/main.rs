//! Runs Sluicegate and its peers alternately, and prints the ratios. `scripts/bench` starts it.

mod load;
mod machine;
mod page;
mod report;
mod rows;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut wanted: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, probe @ ..] = &wanted[..]
        && flag == rows::footprint::PROBE_FLAG
    {
        rows::footprint::probe(probe);
        return ExitCode::SUCCESS;
    }
    let publish = wanted.extract_if(.., |word| word == "--publish").count() > 0;
    let names: Vec<_> = rows::GROUPS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("there is no group {unknown:?}: choose from {}", names.join(", "));
        return ExitCode::FAILURE;
    }

    println!("{}", report::HEADING);
    for (name, run) in rows::GROUPS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            machine::pin_this_thread(machine::Core::Load);
            run();
        }
    }
    if publish {
        page::publish(&report::ROWS.lock().expect("the rows"));
    }
    ExitCode::SUCCESS
}
