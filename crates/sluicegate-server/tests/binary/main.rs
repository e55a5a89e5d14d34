//! The real binary, with real servers around it.

mod api;
mod commands;
mod fleet;
mod gateway;
mod policies;
mod reload;
mod support;
