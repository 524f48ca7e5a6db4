//! Tests through the doors that users take: the executable's commands, and MCP. They are one crate
//! so that they link once.

mod bad_input;
mod cli;
mod corrections;
mod declarations;
mod decompile;
mod discovery;
mod durability;
mod edits;
mod formats;
mod languages;
mod libraries;
mod loading;
mod macho;
mod mcp;
mod processors;
mod project;
mod questions;
mod report;
mod sandbox;
mod scoring;
mod support;
mod transfer;
mod types;
mod versions;
