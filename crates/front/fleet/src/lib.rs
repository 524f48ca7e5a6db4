//! Spreads work on samples over many machines, as one Temporal workflow a sample.
//!
//! Temporal sees only hashes. Samples, options and results are objects in a store, each under a name that follows from
//! its content, so writing one twice does no harm. What the work is, and what options and results hold, is the
//! caller's business. Every call blocks.

mod artifacts;
mod submit;
mod work;
mod workflow;

use std::time::Duration;

use program::{Error, ErrorCode, Result};
use temporalio_client::envconfig::LoadClientConfigProfileOptions;
use temporalio_client::{Client, ClientOptions, Connection, ConnectionOptions};
use temporalio_common::envconfig::load_client_config_profile;

use crate::artifacts::Artifacts;
pub use crate::work::{Attempt, Task};
pub use crate::workflow::{Job, Patience};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Fleet {
    client: Client,
    artifacts: Artifacts,
    /// Workers of one version share it.
    pub queue: String,
    address: String,
    runtime: tokio::runtime::Runtime,
}

/// An error with its causes, which say more than it does.
fn explain(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |it| it.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    program::text::shorten(&text, 600).into()
}

fn unreachable(address: &str, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::WorkerFailed, format!("cannot use Temporal at {address}: {why}"))
}

/// The namespace, TLS and the API key come from Temporal's own variables and profiles.
async fn connect(address: &str) -> Result<Client> {
    let invalid =
        |error| Error::invalid(format!("the settings for Temporal at {address}: {}", explain(&error)));
    let mut profile =
        load_client_config_profile(LoadClientConfigProfileOptions::default(), None).map_err(invalid)?;
    profile.address = Some(address.into());
    if address.starts_with("https://") {
        profile.tls.get_or_insert_default();
    }
    let namespace = profile.namespace.clone().unwrap_or("default".into());
    let options = ConnectionOptions::try_from(profile).map_err(invalid)?;
    let connection = match tokio::time::timeout(CONNECT_TIMEOUT, Connection::connect(options)).await {
        Ok(connection) => connection.map_err(|error| explain(&error)),
        Err(_) => Err("it does not answer".into()),
    };
    connection
        .and_then(|it| {
            Client::new(it, ClientOptions::new(namespace).build()).map_err(|error| explain(&error))
        })
        .map_err(|why| unreachable(address, why).hint("check --fleet, and TEMPORAL_TLS and TEMPORAL_API_KEY"))
}

impl Fleet {
    /// `artifacts` is a folder, or `s3://BUCKET/PREFIX`.
    pub fn connect(address: &str, artifacts: &str, version: &str) -> Result<Self> {
        agent::install_tls();
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| unreachable(address, error))?;
        let (artifacts, client) = runtime.block_on(async {
            Ok::<_, Error>((Artifacts::open(artifacts).await?, connect(address).await?))
        })?;
        Ok(Self { client, artifacts, queue: format!("reswarm-{version}"), address: address.into(), runtime })
    }
}
