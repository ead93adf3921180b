//! Feeds the pipeline and its readers made-up events and files. Needs no privileges.
#![cfg(test)]

mod files;
mod host;
mod lives;
mod naming;
mod outside;
mod records;
