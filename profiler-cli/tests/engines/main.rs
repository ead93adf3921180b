//! Other people's servers and clients, on made-up seconds. They need `scripts/setup test`, but no browser
//! and no privileges.
#![cfg(test)]

#[path = "../made_up/mod.rs"]
mod made_up;
#[path = "../support/mod.rs"]
mod support;

mod chart;
mod clickhouse;
mod grpc_clients;
mod http;
mod migration;
mod otlp;
mod pyroscope;
mod source_maps;
