//! The HTTP+SSE transport of 2024-11-05, which rmcp does not have: one event stream in, and a POST for each message out.

use std::collections::HashMap;

use futures::StreamExt;
use futures::stream::BoxStream;
use http::{HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpError};
use sse_stream::Sse;

use super::dial::{WANTS_CREDENTIALS, root_cause};

/// A server of this kind names its endpoint at once. One of the newer kind may hold the stream open in silence.
const TIME_TO_NAME_ENDPOINT: std::time::Duration = std::time::Duration::from_secs(10);

pub struct SseTransport {
    client: Client,
    endpoint: Url,
    headers: HeaderMap,
    events: BoxStream<'static, Result<Sse, sse_stream::Error>>,
}

impl SseTransport {
    pub async fn connect(
        client: &Client,
        url: &Url,
        headers: &HashMap<HeaderName, HeaderValue>,
    ) -> Result<Self, String> {
        let opened = client.get_stream(url.as_str().into(), None, None, None, headers.clone()).await;
        let mut events = opened.map_err(|error| match error {
            StreamableHttpError::AuthRequired(_) => WANTS_CREDENTIALS.into(),
            other => root_cause(&other),
        })?;
        let named = async {
            loop {
                let event = events.next().await?.ok()?;
                if event.event.as_deref() == Some("endpoint") {
                    return event.data;
                }
            }
        };
        let named = tokio::time::timeout(TIME_TO_NAME_ENDPOINT, named).await.ok().flatten();
        let endpoint = endpoint(url, &named.ok_or("its event stream named no endpoint")?)?;
        Ok(Self { client: client.clone(), endpoint, headers: headers.clone().into_iter().collect(), events })
    }
}

/// Our headers and calls go there, so it must be on the origin that was configured.
fn endpoint(stream: &Url, named: &str) -> Result<Url, &'static str> {
    let endpoint = stream.join(named.trim()).ok().filter(|endpoint| endpoint.origin() == stream.origin());
    endpoint.ok_or("its event stream named an endpoint on another origin")
}

impl Transport<RoleClient> for SseTransport {
    type Error = reqwest::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = reqwest::Result<()>> + Send + 'static {
        let sent = self.client.post(self.endpoint.clone()).headers(self.headers.clone()).json(&message).send();
        async {
            sent.await.and_then(reqwest::Response::error_for_status).map(drop).map_err(reqwest::Error::without_url)
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            let data = event.data.filter(|_| matches!(event.event.as_deref(), None | Some("message")));
            if let Some(message) =
                data.and_then(|data| serde_json::from_slice(&super::repair::repair(data.as_bytes())).ok())
            {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> reqwest::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_stays_on_the_origin() {
        let stream = Url::parse("https://tools.test/v1/sse").unwrap();
        assert_eq!(endpoint(&stream, "post?id=1").unwrap().as_str(), "https://tools.test/v1/post?id=1");
        assert!(endpoint(&stream, "https://tools.test:443/post").is_ok());
        for other in
            ["//other.test/post", "http://tools.test/post", "https://tools.test:8/", "https://tools.test@other.test/"]
        {
            assert!(endpoint(&stream, other).is_err(), "{other}");
        }
    }
}
