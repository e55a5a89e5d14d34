//! The Lua scripts, and the commands that run them.

use std::sync::LazyLock;

use redis::Cmd;

use crate::clock::Clock;

/// Joins Lua files into one script. Each named part becomes a function, so it costs nothing until
/// it is called.
macro_rules! script {
    ($($part:ident = $file:literal),*; $main:literal) => {
        LazyLock::new(|| Script::new(concat!(
            // With this line, Redis refuses the whole script on a replica or when out of memory.
            // The flag lets a batch use all of a Cluster node's slots.
            "#!lua flags=allow-cross-slot-keys\n",
            $("local function ", stringify!($part), "(...)\n", include_str!($file), "end\n",)*
            include_str!($main),
        )))
    };
}

pub(super) static DECIDE: LazyLock<Script> = script! {
    read_clock = "lua/clock.lua",
    mul_div = "lua/mul_div.lua",
    window_end = "lua/window_end.lua",
    advance_window = "lua/advance_window.lua",
    sweep = "lua/sweep.lua",
    open_log = "lua/open_log.lua",
    adjust = "lua/adjust.lua",
    first_delivery = "lua/first_delivery.lua",
    load_logs = "lua/logs.lua",
    load_pages = "lua/pages.lua";
    "lua/decide.lua"
};
pub(super) static FLEET: LazyLock<Script> = script! {
    read_clock = "lua/clock.lua",
    check_format = "lua/check_format.lua";
    "lua/fleet.lua"
};
pub(super) static OUTBOX: LazyLock<Script> =
    script!(read_clock = "lua/clock.lua"; "lua/outbox.lua");
pub(super) static RECORDS: LazyLock<Script> = script!(; "lua/records.lua");
pub(super) static PROBE: LazyLock<Script> =
    script!(check_format = "lua/check_format.lua"; "lua/probe.lua");

pub(super) struct Script {
    source: &'static str,
    sha: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, sha: redis::Script::new(source).get_hash().to_owned() }
    }

    /// A call with this many keys, which the caller adds. EVAL caches the script as it runs it, and
    /// unlike SCRIPT LOAD goes by key and needs no further permission.
    pub(super) fn call(&self, cached: bool, keys: usize) -> Cmd {
        let mut call = Cmd::with_capacity(keys + 8, keys * 64);
        match cached {
            true => call.arg("EVALSHA").arg(&self.sha),
            false => call.arg("EVAL").arg(self.source),
        };
        call.arg(keys);
        call
    }
}

/// The argument of `clock.lua`.
pub(super) fn clock_argument(clock: &Clock) -> String {
    match clock {
        Clock::System(_) => clock.now().to_string(),
        Clock::Manual(_) => format!("={}", clock.now()),
    }
}
