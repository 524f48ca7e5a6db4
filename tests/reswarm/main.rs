//! Tests through the doors that users take: the executable's commands, and MCP. They are one crate
//! so that they link once.

mod asking;
mod bad_input;
mod cli;
mod confinement;
mod corrections;
mod debugging;
mod declarations;
mod decompile;
mod discovery;
mod documenting;
mod durability;
mod edits;
mod emulation;
mod formats;
mod languages;
mod libraries;
mod loading;
mod macho;
mod mcp;
mod models;
mod processors;
mod processors_agree;
mod project;
mod questions;
mod report;
mod sandbox;
mod scoring;
mod scripted;
mod support;
mod transfer;
mod types;
mod versions;
