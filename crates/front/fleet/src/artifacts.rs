//! The object store: `samples/SHA256`, `options/HASH.json` and `reports/SHA256/HASH.json`.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig};
use program::{Error, ErrorCode, Result};
use sha2::{Digest, Sha256};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{Job, explain};

/// Without one of these, the client would spend a long time asking a cloud's metadata service.
const CREDENTIALS: &str = "AWS_ACCESS_KEY_ID AWS_WEB_IDENTITY_TOKEN_FILE AWS_CONTAINER_CREDENTIALS_RELATIVE_URI \
    AWS_CONTAINER_CREDENTIALS_FULL_URI AWS_METADATA_ENDPOINT AWS_SKIP_SIGNATURE";
const BUFFER_BYTES: usize = 1 << 18;
/// The client's own limit, 30 s for a whole request, is too short for a sample on a slow line. The second limit
/// covers sending one part of 10 MB, of which the submitter has up to eight under way.
const TIMEOUTS: [(&str, ClientConfigKey, &str); 2] = [
    ("AWS_TIMEOUT", ClientConfigKey::Timeout, "24h"),
    ("AWS_READ_TIMEOUT", ClientConfigKey::ReadTimeout, "20m"),
];
/// A server that does not answer at all shows at the first request, which is small.
const FIRST_ANSWER_TIME: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Artifacts {
    store: Arc<dyn ObjectStore>,
    url: String,
}

impl Job {
    fn sample_path(&self) -> Path {
        Path::from_iter(["samples", &self.sample])
    }

    pub(crate) fn report_path(&self) -> Path {
        Path::from_iter(["reports", &self.sample, &format!("{}.json", self.options)])
    }
}

pub fn options_path(hash: &str) -> Path {
    Path::from_iter(["options", &format!("{hash}.json")])
}

fn unusable(url: &str, error: &dyn std::error::Error) -> Error {
    Error::new(ErrorCode::Storage, format!("cannot use the artifacts at {url}: {}", explain(error)))
}

fn bucket(url: &str, place: &str) -> Result<Arc<dyn ObjectStore>> {
    if CREDENTIALS.split(' ').all(|name| std::env::var_os(name).is_none()) {
        return Err(Error::invalid(format!("there are no credentials for {url}"))
            .hint("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_METADATA_ENDPOINT for an instance's role"));
    }
    let (name, prefix) = place.split_once('/').unwrap_or((place, ""));
    let retry =
        RetryConfig { max_retries: 5, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(name).with_retry(retry);
    for (_, key, limit) in TIMEOUTS.into_iter().filter(|(variable, ..)| std::env::var_os(variable).is_none())
    {
        builder = builder.with_config(AmazonS3ConfigKey::Client(key), limit);
    }
    Ok(Arc::new(PrefixStore::new(builder.build().map_err(|error| unusable(url, &error))?, prefix)))
}

impl Artifacts {
    /// Fails unless it can be read.
    pub async fn open(url: &str) -> Result<Self> {
        let store = match url.split_once("://").unwrap_or(("file", url)) {
            ("s3", place) => bucket(url, place)?,
            ("file", folder) => {
                std::fs::create_dir_all(folder).map_err(|error| unusable(url, &error))?;
                Arc::new(LocalFileSystem::new_with_prefix(folder).map_err(|error| unusable(url, &error))?)
            }
            _ => return Err(Error::invalid(format!("`{url}` is neither a folder nor s3://BUCKET/PREFIX"))),
        };
        let listed =
            tokio::time::timeout(FIRST_ANSWER_TIME, store.list(Some(&"options".into())).try_next()).await;
        let listed = listed.map_err(|error| unusable(url, &error))?;
        listed.map_err(|error| unusable(url, &error)).map(|_| Self { store, url: url.into() })
    }

    fn found<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            result => result.map(Some).map_err(|error| unusable(&self.url, &error)),
        }
    }

    pub fn missing(&self, path: &Path) -> Error {
        Error::not_found(format!("{} has no {path}", self.url))
            .hint("give the workers and `analyze` the same --artifacts")
    }

    pub async fn has(&self, path: &Path) -> Result<bool> {
        self.found(self.store.head(path).await).map(|it| it.is_some())
    }

    pub async fn read(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        self.found(async { Ok(self.store.get(path).await?.bytes().await?.into()) }.await)
    }

    pub async fn write(&self, path: &Path, bytes: Vec<u8>) -> Result<()> {
        self.store.put(path, bytes.into()).await.map(drop).map_err(|error| unusable(&self.url, &error))
    }

    pub async fn remove(&self, path: &Path) -> Result<()> {
        self.found(self.store.delete(path).await).map(drop)
    }

    /// Does nothing if it is there.
    pub async fn upload(&self, job: &Job, from: &std::path::Path) -> Result<()> {
        if self.has(&job.sample_path()).await? {
            return Ok(());
        }
        let mut writer = BufWriter::new(self.store.clone(), job.sample_path()).with_max_concurrency(1);
        let mut hasher = Sha256::new();
        let copy = async {
            let (mut file, mut buffer) = (tokio::fs::File::open(from).await?, vec![0; BUFFER_BYTES]);
            while let count @ 1.. = file.read(&mut buffer).await? {
                hasher.update(&buffer[..count]);
                writer.write_all(&buffer[..count]).await?;
            }
            let is_same = hex::encode(hasher.finalize()) == job.sample;
            if is_same {
                writer.shutdown().await?
            } else {
                writer.abort().await?
            }
            Ok(is_same)
        };
        let is_same = copy.await.map_err(|error: std::io::Error| unusable(&self.url, &error))?;
        is_same.then_some(()).ok_or_else(|| {
            Error::new(ErrorCode::UnreadableFile, "it changed while it was read").about(from.display())
        })
    }

    /// A copy that is damaged is taken out of the store, so that the next submission sends a good one.
    pub async fn download(&self, job: &Job, to: &std::path::Path) -> Result<()> {
        let (path, mut hasher) = (job.sample_path(), Sha256::new());
        let mut chunks =
            self.found(self.store.get(&path).await)?.ok_or_else(|| self.missing(&path))?.into_stream();
        let copy = async {
            let mut file = tokio::fs::File::create(to).await?;
            while let Some(chunk) = chunks.try_next().await? {
                hasher.update(&chunk);
                file.write_all(&chunk).await?;
            }
            file.flush().await
        };
        copy.await.map_err(|error| unusable(&self.url, &error))?;
        if hex::encode(hasher.finalize()) == job.sample {
            return Ok(());
        }
        self.remove(&path).await?;
        Err(Error::new(ErrorCode::Conflict, format!("{path} in {} was damaged", self.url))
            .hint("submit it again"))
    }
}
