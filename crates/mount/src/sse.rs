//! The HTTP+SSE transport of 2024-11-05, which rmcp does not have: one event stream in, and a POST for each message out.

use futures::StreamExt;
use reqwest::Url;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::streamable_http_client::StreamableHttpClient;

use super::http::{Error, Events, Headers, HttpClient};

/// An HTTP+SSE server names its endpoint at once, but a Streamable HTTP server may keep the stream open and send
/// nothing.
const ENDPOINT_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

pub struct SseTransport {
    client: HttpClient,
    endpoint: Url,
    headers: Headers,
    events: Events,
}

impl SseTransport {
    pub async fn connect(client: &HttpClient, url: &Url, headers: &Headers) -> Result<Self, Error> {
        let mut events = client.get_stream(url.as_str().into(), None, None, None, headers.clone()).await?;
        let named = async {
            loop {
                let event = events.next().await?.ok()?;
                if event.event.as_deref() == Some("endpoint") {
                    return event.data;
                }
            }
        };
        let named: Option<String> = tokio::time::timeout(ENDPOINT_TIMEOUT, named).await.ok().flatten();
        let endpoint = named.as_deref().map_or(Err("its event stream named no endpoint"), |named| endpoint(url, named));
        let endpoint = endpoint.map_err(|why| Error::UnexpectedServerResponse(why.into()))?;
        Ok(Self { client: client.clone(), endpoint, headers: headers.clone(), events })
    }
}

/// Resolves the endpoint that the server named. It gets our headers and calls, so it must be on the configured origin.
fn endpoint(stream: &Url, named: &str) -> Result<Url, &'static str> {
    let endpoint = stream.join(named.trim()).ok().filter(|endpoint| endpoint.origin() == stream.origin());
    endpoint.ok_or("its event stream named an endpoint on another origin")
}

impl Transport<RoleClient> for SseTransport {
    type Error = Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = Result<(), Error>> + Send + 'static {
        let (client, endpoint, headers) = (self.client.clone(), self.endpoint.clone(), self.headers.clone());
        async move {
            let response = client.post(endpoint.as_str(), &message, &headers).await?;
            response.error_for_status().map(drop).map_err(|error| error.without_url().into())
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            let data = event.data.filter(|_| matches!(event.event.as_deref(), None | Some("message")));
            if let Some(message) = data.and_then(|data| serde_json::from_str(&data).ok()) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), Error> {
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
