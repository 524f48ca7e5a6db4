//! Answers the Model Context Protocol, over whichever transport.

use std::sync::Arc;
use std::time::Duration;

use compat::Manner;
use engine::Watch;
use program::{Author, Error, ErrorCode};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, CompleteRequestParams, CompleteResult,
    CompletionInfo, ContentBlock, GetPromptRequestParams, GetPromptResponse, Implementation,
    ListPromptsResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use tokio::sync::Notify;
use tools::Reader;

use crate::{Server, prompts};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(1);

/// What HTTP knows about a request, and MCP does not.
#[derive(Clone, Default)]
pub struct Caller {
    /// Whom the token names.
    pub author: Option<Author>,
    /// What the client called itself when it began.
    pub client: Option<String>,
    pub cancelled: Arc<Notify>,
}

pub struct Handler {
    server: Arc<Server>,
    author: Option<Author>,
}

type Answer<T> = Result<T, ErrorData>;

impl Handler {
    pub fn new(server: Arc<Server>, author: Option<Author>) -> Self {
        Self { server, author }
    }
}

/// Never ends. The count is of seconds, since how long the work will take is not known.
async fn report_progress(context: &RequestContext<RoleServer>, watch: &Watch) {
    let Some(token) = context.meta.get_progress_token() else { return std::future::pending().await };
    for seconds in 1_u32.. {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        let progress =
            ProgressNotificationParam::new(token.clone(), seconds.into()).with_message(watch.stage());
        context.peer.notify_progress(progress).await.ok();
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let profile = &self.server.profile;
        let identity = match profile.manner {
            Manner::Own => Implementation::new("reswarm", engine::VERSION),
            Manner::IdaHeadless => Implementation::new("ida-headless", "0.1.0"),
            Manner::GhidraMcp => Implementation::new("ghidra-mcp", engine::VERSION),
        };
        let mut capabilities =
            ServerCapabilities::builder().enable_tools().enable_prompts().enable_completions().build();
        capabilities.prompts.take_if(|_| profile.manner != Manner::Own);
        ServerConfig::new(capabilities).with_server_info(identity).with_instructions(profile.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Answer<ListToolsResult> {
        let tools = serde_json::from_value(self.server.profile.listing().into());
        Ok(ListToolsResult::with_all_items(
            tools.map_err(|error| ErrorData::internal_error(error.to_string(), None))?,
        ))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Answer<CallToolResponse> {
        let parts = context.extensions.get::<axum::http::request::Parts>();
        let caller = parts.and_then(|it| it.extensions.get::<Caller>()).cloned().unwrap_or_default();
        let client =
            caller.client.or_else(|| context.client_info().map(|it| it.name).filter(|it| it != "rmcp"));
        let unnamed = || Author::named(format!("mcp:{}", client.as_deref().unwrap_or("unknown")));
        let author = caller.author.or(self.author.clone()).unwrap_or_else(unnamed);

        let (watch, given) =
            (Arc::new(Watch::default()), (request.name.into_owned(), request.arguments.into()));
        let cancelled = || Err(Error::new(ErrorCode::Interrupted, "the call was cancelled"));
        let result = tokio::select! {
            result = self.server.clone().call(given, (author, Reader::Model), watch.clone(), |it| it.text()) => result,
            () = context.ct.cancelled() => cancelled(),
            () = caller.cancelled.notified() => cancelled(),
            () = report_progress(&context, &watch) => cancelled(),
        };
        let result = match result {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(
                self.server.profile.failure(&error).to_string(),
            )]),
        };
        Ok(result.into())
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Answer<ListPromptsResult> {
        Ok(ListPromptsResult::with_all_items(if self.server.profile.manner == Manner::Own {
            prompts::list()
        } else {
            Vec::new()
        }))
    }

    async fn get_prompt(
        &self,
        request: GetPromptRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Answer<GetPromptResponse> {
        let filled = prompts::fill(&request.name, &request.arguments.unwrap_or_default());
        filled.map(Into::into).map_err(|why| ErrorData::invalid_params(why, None))
    }

    /// A prompt's program is completed to the ids of the stored ones whose name or id starts so.
    async fn complete(
        &self,
        request: CompleteRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Answer<CompleteResult> {
        let (engine, given) = (self.server.engine.clone(), request.argument);
        let stored = tokio::task::spawn_blocking(move || engine.stored()).await.ok().and_then(Result::ok);
        let is_it =
            |text: &str| ["binary", "old"].contains(&given.name.as_str()) && text.starts_with(&given.value);
        let ids =
            stored.into_iter().flatten().filter(|(id, name)| is_it(name) || is_it(&id.0)).map(|it| it.0.0);
        Ok(CompleteResult::new(
            CompletionInfo::new(ids.take(CompletionInfo::MAX_VALUES).collect()).unwrap_or_default(),
        ))
    }

    /// Some clients ask whatever the capabilities say.
    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Answer<ListResourcesResult> {
        Ok(ListResourcesResult::default())
    }

    /// Nothing is ever logged to a client, so any level is kept to.
    #[expect(deprecated, reason = "clients of the protocol's earlier versions still send it")]
    async fn set_level(
        &self,
        _: rmcp::model::SetLevelRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Answer<()> {
        Ok(())
    }
}
