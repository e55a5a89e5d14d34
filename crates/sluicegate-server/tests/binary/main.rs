//! The real binary, with real servers around it.

mod api;
mod app;
mod behind;
mod central;
mod clients;
mod commands;
mod dashboard;
mod descriptors;
mod envoy_config;
mod fleet;
mod gateway;
mod grpc;
mod layers;
mod operating;
mod passage;
mod policies;
mod reload;
mod replay;
mod replay_formats;
mod replay_live;
mod replay_report;
mod stopping;
mod support;
mod tls;
mod upstreams;
mod web;
