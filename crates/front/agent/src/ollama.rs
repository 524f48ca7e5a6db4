//! What is particular to Ollama. It drops the start of a request that does not fit its context, and answers as
//! if nothing had happened. That context is the server's own setting, often 4,096 tokens, and no request to
//! its OpenAI-compatible route can raise it. So we ask what it is, and check each reply's count of tokens.

use std::net::IpAddr;

use crate::http::Endpoint;

const DEFAULT_PORT: u16 = 11434;
/// No tokenizer gets more bytes of our prompts, JSON and code into a token, on average.
const MOST_BYTES_IN_A_TOKEN: u64 = 6;

pub const REMEDY: &str = "start Ollama with a larger one, such as OLLAMA_CONTEXT_LENGTH=32768";

/// Reads an `OLLAMA_HOST` that has no scheme as Ollama's own client does: the host and the port are both optional.
pub fn url_of_host(given: &str) -> String {
    let (authority, path) = given.split_at(given.find('/').unwrap_or(given.len()));
    let is_address = authority.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !is_address => (host, port.to_owned()),
        _ => (authority, DEFAULT_PORT.to_string()),
    };
    // The same variable tells the server where to listen, so it often means every address.
    let host = match host.trim_matches(['[', ']']) {
        "" | "0.0.0.0" => "127.0.0.1".into(),
        "::" => "[::1]".into(),
        host if host.contains(':') => format!("[{host}]"),
        host => host.into(),
    };
    format!("http://{host}:{port}{path}")
}

/// The context that the model has been loaded with. There is none until a request has loaded it.
pub fn loaded_context(endpoint: &Endpoint, model: &str) -> Option<u64> {
    let running = endpoint.look_up("../../api/ps")?;
    let names = [model.to_lowercase(), format!("{}:latest", model.to_lowercase())];
    let is_it = |name: &serde_json::Value| name.as_str().is_some_and(|it| names.contains(&it.to_lowercase()));
    let entry = running["models"].as_array()?.iter().find(|it| is_it(&it["name"]) || is_it(&it["model"]))?;
    entry["context_length"].as_u64().filter(|context| *context > 0)
}

/// Whether the server has read less than was sent. `earlier` is what it counted for the request that this one extends.
pub fn was_cut(sent_bytes: u64, counted: u64, earlier: Option<u64>) -> bool {
    counted < sent_bytes / MOST_BYTES_IN_A_TOKEN || earlier.is_some_and(|earlier| counted < earlier)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_host_without_a_port_gets_ollamas() {
        for (given, url) in [
            ("gpu-box", "http://gpu-box:11434"),
            ("gpu-box:8080/proxy", "http://gpu-box:8080/proxy"),
            ("0.0.0.0", "http://127.0.0.1:11434"),
            (":9000", "http://127.0.0.1:9000"),
            ("::1", "http://[::1]:11434"),
            ("[::]:9000", "http://[::1]:9000"),
        ] {
            assert_eq!(super::url_of_host(given), url);
        }
    }
}
