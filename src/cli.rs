//! The command line's grammar. Everyday commands come from the tool registry; the rest are here.

use std::process::ExitCode;
use std::sync::OnceLock;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use program::Result;
use tools::Registry;

use crate::agent_flags::AgentFlags;
use crate::commands::{
    self, Session, analyze, annotate, ask, call, decompile, derived, diff, document, review, script, upkeep,
    verify,
};
use crate::config::Limits;
use crate::output::Printer;

const EXAMPLES: &str = "Examples:
  reswarm analyze /bin/ls                     what is it?
  reswarm decompile /bin/ls main              read it as C
  reswarm xrefs /bin/ls getenv                who calls this?
  reswarm rename /bin/ls sub_6400 parse_mode  remember what you learnt
  reswarm ask /bin/ls 'How is -t sorted?'     put a swarm of agents on it
  reswarm ui /bin/ls                          see it all in a browser
  reswarm serve                               let your own agent do all of that

State is kept in RESWARM_HOME if that is set; `reswarm doctor` shows where.";

/// A reverse-engineering workbench for AI agents and the analysts who direct them.
#[derive(Parser)]
#[command(name = "reswarm", version, arg_required_else_help = true, after_help = EXAMPLES, max_term_width = 110)]
struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Subcommand)]
enum Command {
    /// Triage files: unpack them, and report a verdict, behaviour and indicators, with citations
    #[command(display_order = 0)]
    Analyze(Box<analyze::Arguments>),
    /// Print a function, or all of them, as C
    #[command(display_order = 1)]
    Decompile(decompile::Arguments),
    /// Test a function's C, or that of all, against its machine code
    #[command(display_order = 1)]
    Check(commands::check::Arguments),
    /// Have a swarm of agents answer a question, with checked citations
    #[command(display_order = 2)]
    Ask(ask::Arguments),
    /// Have a swarm of agents name, type and comment every function
    #[command(display_order = 3)]
    Document(document::Document),
    /// Open the web page: reports, the code, the swarm at work and the history
    #[command(display_order = 3)]
    Ui(commands::serve::ui::Arguments),
    /// Strip a program, document it, and score the names against its symbols
    #[command(display_order = 100)]
    Evaluate(document::Evaluate),
    /// Run a Python script that calls the tools, confined
    #[command(display_order = 100)]
    Script(script::Arguments),
    /// Name a function, a piece of data or a variable
    #[command(display_order = 50)]
    Rename(annotate::Rename),
    /// Write a comment on a function or an address
    #[command(display_order = 50)]
    Comment(annotate::Comment),
    /// Give a function a prototype, or data or a variable a type
    #[command(display_order = 50)]
    Retype(annotate::Retype),
    /// Declare structs, unions, enums and typedefs
    #[command(display_order = 50)]
    Declare(annotate::Declare),
    /// Make any other edit: a tag, a bookmark, or a correction to the analysis
    #[command(display_order = 50)]
    Edit(annotate::Edit),
    /// Preview a patch of bytes, assembly or C, and apply it
    #[command(display_order = 51)]
    Patch(commands::patch::Arguments),
    /// Show what changed between two versions, or carry notes from one to the other
    #[command(display_order = 99)]
    Diff(diff::Arguments),
    /// Replay every citation in a report or an answer
    #[command(display_order = 100)]
    Verify(verify::Arguments),
    /// Add a finding to a report, reject one, or overrule its verdict
    #[command(display_order = 100)]
    Review(review::Arguments),
    /// List the programs in the store
    #[command(display_order = 100)]
    Binaries {
        /// Only those whose file name has this text. Write /.../ for a regular expression
        #[arg(long)]
        filter: Option<String>,
    },
    /// List, make and install signatures of library functions
    #[command(display_order = 100, subcommand)]
    Signatures(commands::signatures::Arguments),
    /// Copy the store into a folder, even while it is in use
    #[command(display_order = 100)]
    Backup(upkeep::Backup),
    /// Take a program out of the store
    #[command(display_order = 100)]
    Remove(upkeep::Remove),
    /// Free the space of stored and cached files that no program refers to
    #[command(display_order = 100)]
    Prune,
    /// Run any tool, and print its result as JSON
    #[command(display_order = 101)]
    Call(call::Arguments),
    /// Print the reference of every tool, as Markdown
    #[command(display_order = 102)]
    Tools {
        /// Print this profile's endpoints instead
        #[arg(long, value_parser = ["ghidra-mcp"])]
        profile: Option<String>,
    },
    /// Serve the tools over MCP, on standard input and output or over HTTP
    #[command(display_order = 103)]
    Serve(Box<commands::serve::Arguments>),
    /// Analyse the samples that `analyze --fleet` submits, as one of many machines
    #[command(display_order = 103)]
    Worker(commands::fleet::WorkerArguments),
    /// Print an MCP client's configuration, or a skill for an agent
    #[command(display_order = 103)]
    Setup(commands::setup::Arguments),
    /// Check the store, the sandbox, the decompiler and the settings for models
    #[command(display_order = 104)]
    Doctor(AgentFlags),
    /// Print a shell's completion script
    #[command(display_order = 105, after_help = "Example:\n  source <(reswarm completions bash)")]
    Completions { shell: clap_complete::Shell },
}

/// For the tools that start agents. The registry is needed before the flags can be read.
static AGENT_FLAGS: OnceLock<AgentFlags> = OnceLock::new();

fn registry() -> Registry {
    let config = || AGENT_FLAGS.get_or_init(AgentFlags::default).config();
    Registry::standard().with(triage::tools(config)).with(swarm::tools(config))
}

fn grammar(registry: &Registry) -> clap::Command {
    let cli = Cli::command();
    let about = cli.get_about().cloned().unwrap_or_default();
    Command::augment_subcommands(cli)
        .about(about)
        .subcommands(derived::commands(registry))
        .subcommand_required(true)
}

pub fn run() -> ExitCode {
    let registry = registry();
    let matches = grammar(&registry).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let printer = Printer::new(cli.json || matches.subcommand_name() == Some("call"));
    dispatch(Session { registry, printer, limits: cli.limits }, &matches)
        .unwrap_or_else(|error| printer.failure(&error))
}

fn dispatch(session: Session, matches: &ArgMatches) -> Result<ExitCode> {
    if let Some((name, arguments)) = matches.subcommand().filter(|(name, _)| !Command::has_subcommand(name)) {
        return derived::run(&session, name, arguments);
    }
    match Command::from_arg_matches(matches).unwrap_or_else(|error| error.exit()) {
        Command::Analyze(arguments) => analyze::run(&session, &arguments),
        Command::Decompile(arguments) => decompile::run(&session, &arguments),
        Command::Check(arguments) => commands::check::run(&session, &arguments),
        Command::Rename(arguments) => annotate::rename(&session, arguments),
        Command::Comment(arguments) => annotate::comment(&session, arguments),
        Command::Retype(arguments) => annotate::retype(&session, arguments),
        Command::Declare(arguments) => annotate::declare(&session, arguments),
        Command::Edit(arguments) => annotate::any(&session, arguments),
        Command::Patch(arguments) => commands::patch::run(&session, arguments),
        Command::Diff(arguments) => diff::run(&session, arguments),
        Command::Verify(arguments) => verify::run(&session, &arguments),
        Command::Review(arguments) => review::run(&session, arguments),
        Command::Ask(arguments) => ask::run(&session, arguments),
        Command::Document(arguments) => document::document(&session, &arguments),
        Command::Evaluate(arguments) => document::evaluate(&session, &arguments),
        Command::Script(arguments) => script::run(&session, &arguments),
        Command::Binaries { filter } => {
            session.run_on_store("list_binaries", serde_json::json!({ "filter": filter }))
        }
        Command::Signatures(arguments) => commands::signatures::run(&session, &arguments),
        Command::Backup(arguments) => upkeep::back_up(&session, &arguments),
        Command::Remove(arguments) => upkeep::remove(&session, &arguments),
        Command::Prune => upkeep::prune(&session),
        Command::Call(arguments) => {
            AGENT_FLAGS.get_or_init(|| arguments.agents.clone());
            call::run(&session, &arguments)
        }
        Command::Tools { profile } => Ok(commands::reference::run(&session, profile.is_some())),
        Command::Serve(arguments) => {
            AGENT_FLAGS.get_or_init(|| arguments.agents.clone());
            commands::serve::run(session, *arguments)
        }
        Command::Ui(arguments) => {
            AGENT_FLAGS.get_or_init(|| arguments.agents.clone());
            commands::serve::ui::run(session, &arguments)
        }
        Command::Worker(arguments) => commands::fleet::work(session, &arguments),
        Command::Setup(arguments) => commands::setup::run(&session, arguments),
        Command::Doctor(flags) => commands::doctor::run(&session, &flags),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut grammar(&session.registry), "reswarm", &mut script);
            session.printer.plain(&String::from_utf8_lossy(&script));
            Ok(ExitCode::SUCCESS)
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_grammar_is_consistent() {
        super::grammar(&super::registry()).debug_assert();
    }
}
