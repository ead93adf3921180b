//! gRPC, history and stalls, on made-up seconds. They need no browser and no privileges.
#![cfg(test)]

#[path = "../made_up/mod.rs"]
mod made_up;
#[path = "../support/mod.rs"]
mod support;

mod history;
mod hosts;
mod processes;
mod profiles;
mod stalls;
mod streams;
