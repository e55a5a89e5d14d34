use std::process::Command;

use crate::support::{Ran, example_path, serve};

#[test]
#[ignore = "needs Python and Node: scripts/test --full"]
fn the_python_and_node_examples_are_allowed_and_then_refused() {
    let service = serve("rules: [{ name: api, key: user, limit: 1/h }]", &[]);
    for (program, example) in [("python3", "clients/check.py"), ("node", "clients/check.mjs")] {
        let check = || {
            let arguments =
                [&example_path(example), &format!("http://127.0.0.1:{}", service.port()), program];
            Ran::from(Command::new(program).args(arguments).env("no_proxy", "*").output().unwrap())
        };
        assert_eq!(check().out, "allowed, 0 left\n");
        assert!(check().out.starts_with("refused, retry in 3"));
    }
}
