//! Tests of `fetch` against local mock servers: redirects, providers, private addresses and retries.

use std::sync::Arc;

use futures::TryStreamExt;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::*;

/// Answers requests with `replies` in turn (a status, then header lines), and keeps their heads.
struct Mock {
    url: Url,
    heads: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    async fn start(replies: &[&str]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url: Url = format!("http://{}/", listener.local_addr().unwrap()).parse().unwrap();
        let replies: Vec<_> = replies.iter().map(|reply| reply.replace("$SELF/", url.as_str())).collect();
        let heads = Arc::<Mutex<Vec<String>>>::default();
        let seen = heads.clone();
        tokio::spawn(async move {
            for reply in replies {
                let mut socket = BufReader::new(listener.accept().await.unwrap().0);
                let mut head = String::new();
                while socket.read_line(&mut head).await.unwrap() > 2 {}
                seen.lock().push(head);
                let reply = format!("HTTP/1.1 {reply}\r\nconnection: close\r\ncontent-length: 2\r\n\r\nhi");
                socket.write_all(reply.as_bytes()).await.unwrap();
            }
        });
        Self { url, heads }
    }

    fn heads(&self) -> Vec<String> {
        self.heads.lock().clone()
    }

    fn provider(&self) -> Provider {
        Provider {
            name: "tracker".into(),
            prefix: "https://tracker.test/api/".parse().unwrap(),
            base_url: Some(self.url.join("inner/").unwrap()),
            headers: vec![("x-added".into(), Template::parse("by the host"))],
            timeout_ms: None,
            attempts: None,
            oauth: None,
        }
    }
}

struct Granted(Vec<Endpoint>, Reach);

fn named(urls: &[&Url]) -> Granted {
    Granted(urls.iter().map(|url| Endpoint::from_url(url)).collect(), Reach::Named)
}

impl Gate for Granted {
    fn authorize<'a>(&'a self, endpoint: &'a Endpoint) -> BoxFuture<'a, Result<Reach, FetchError>> {
        Box::pin(
            async move { self.0.contains(endpoint).then_some(self.1).ok_or(FetchError::Denied("not granted".into())) },
        )
    }
    fn refuse_address(&self, _: &Endpoint) -> String {
        "private".into()
    }
    fn token<'a>(&'a self, _: &'a Provider, _: Option<String>) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(async { Err(Fault::Failed("nobody has signed in".into())) })
    }
    fn masker(&self) -> &Masker {
        static EMPTY: std::sync::LazyLock<Masker> = std::sync::LazyLock::new(Masker::default);
        &EMPTY
    }
    fn render<'a>(&'a self, template: &'a Template) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(async move { Ok(template.to_string()) })
    }
}

fn request(method: Method, url: &Url, headers: &[(&'static str, &str)]) -> Request {
    let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Request { headers, ..Request::new(method, url.clone()) }
}

async fn send(request: Request, providers: &[Provider], gate: &Granted) -> Result<Response, FetchError> {
    Fetcher::default().send(request, providers, gate).await
}

#[tokio::test]
async fn a_redirect_needs_a_grant_and_sheds_credentials() {
    let other = Mock::start(&["200 OK"]).await;
    let redirect = format!("302 Found\r\nlocation: {}", other.url);
    let first = Mock::start(&[&redirect, &redirect]).await;
    let provider = [first.provider()];
    let url = &provider[0].prefix;
    let headers = [("authorization", "a"), ("x-api-key", "b"), ("host", "forged.test"), ("x-plain", "c")];

    let refused = send(request(Method::POST, url, &headers), &provider, &named(&[url])).await;
    assert!(refused.err().unwrap().is_denial() && other.heads().is_empty());

    let response = send(request(Method::POST, url, &headers), &provider, &named(&[url, &other.url])).await.unwrap();
    assert!(response.redirected && response.url == other.url);
    assert_eq!(response.body.try_collect::<Vec<_>>().await.unwrap().concat(), b"hi");
    let (sent, followed) = (&first.heads()[1], &other.heads()[0]);
    assert!(sent.contains("x-added: by the host") && sent.contains("x-api-key") && !sent.contains("forged"), "{sent}");
    assert!(followed.starts_with("GET / ") && followed.contains("x-plain"), "{followed}");
    assert!(["authorization", "x-api-key", "x-added"].iter().all(|name| !followed.contains(name)), "{followed}");
}

#[tokio::test]
async fn a_provider_keeps_its_base_url_to_itself() {
    let replies = ["307 Go\r\nlocation: $SELF/inner/b?x=1", "200 OK\r\nlink: <$SELF/inner/b?x=2>; rel=next"];
    let mock = Mock::start(&replies).await;
    let url = "https://tracker.test/api/a".parse().unwrap();
    let response = send(request(Method::GET, &url, &[]), &[mock.provider()], &named(&[&url])).await.unwrap();
    assert_eq!(response.url.as_str(), "https://tracker.test/api/b?x=1");
    assert_eq!(response.headers["link"], "<https://tracker.test/api/b?x=2>; rel=next");
    assert!(mock.heads()[1].starts_with("GET /inner/b?x=1 ") && mock.heads()[1].contains("x-added"));
}

#[tokio::test]
async fn another_server_cannot_aim_a_providers_headers() {
    let inner = Mock::start(&["200 OK"]).await;
    let outer = Mock::start(&["307 Go\r\nlocation: https://tracker.test/api/delete"]).await;
    let gate = named(&[&outer.url, &inner.provider().prefix]);
    send(request(Method::POST, &outer.url, &[]), &[inner.provider()], &gate).await.unwrap();
    assert!(!inner.heads()[0].contains("x-added"));
}

#[tokio::test]
async fn a_wildcard_grant_reaches_no_private_address() {
    let mock = Mock::start(&["200 OK"]).await;
    for host in ["127.0.0.1", "localhost"] {
        let mut url = mock.url.clone();
        url.set_host(Some(host)).unwrap();
        let gate = Granted(vec![Endpoint::from_url(&url)], Reach::PublicOnly);
        let error = send(request(Method::GET, &url, &[]), &[], &gate).await.err().unwrap();
        assert_eq!((error.is_denial(), error.to_string()), (true, "private".into()));
    }
    assert!(mock.heads().is_empty());
}

#[tokio::test]
async fn only_harmless_requests_are_repeated() {
    let key = [("idempotency-key", "k")];
    for (method, headers, status, requests) in [
        (Method::GET, &[][..], "502 No", 3),
        (Method::GET, &[], "500 No", 1),
        (Method::GET, &[], "429 No\r\nretry-after: 3600", 1),
        (Method::PUT, &[], "503 No", 3),
        (Method::PUT, &[], "504 No", 1),
        (Method::POST, &[], "503 No", 1),
        (Method::POST, &key, "504 No", 3),
    ] {
        let mock = Mock::start(&[status; 4]).await;
        let response = send(request(method.clone(), &mock.url, headers), &[], &named(&[&mock.url])).await.unwrap();
        assert_eq!((response.status.as_str(), mock.heads().len()), (&status[..3], requests), "{method} {status}");
    }
}

#[tokio::test]
async fn an_error_names_its_cause_and_not_the_query() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mock =
        Mock { url: format!("http://{}/", silent.local_addr().unwrap()).parse().unwrap(), heads: Arc::default() };
    let provider = Provider { timeout_ms: Some(20), attempts: Some(1), ..mock.provider() };
    let url = "https://me:pass@tracker.test/api/a?key=hunter2".parse().unwrap();
    let error = send(request(Method::GET, &url, &[]), &[provider], &named(&[&url])).await.err().unwrap();
    assert_eq!(
        error.to_string(),
        "fetch failed for https://tracker.test/api/a: provider tracker: timed out after 20 ms"
    );
}

#[tokio::test]
async fn codings_are_undone_in_turn_and_a_body_cut_short_fails() {
    use async_compression::tokio::bufread::{BrotliEncoder, GzipEncoder};
    let mut packed = Vec::new();
    tokio::io::copy(&mut BrotliEncoder::new(BufReader::new(GzipEncoder::new(&b"text"[..]))), &mut packed)
        .await
        .unwrap();
    let read = async |codings, bytes: &[u8]| {
        let headers = HeaderMap::from_iter([(header::CONTENT_ENCODING, HeaderValue::from_static(codings))]);
        let chunks = decode::decode(&headers, stream::iter([Ok(Bytes::copy_from_slice(bytes))]).boxed());
        chunks.try_collect::<Vec<_>>().await.map(|chunks| chunks.concat()).ok()
    };
    assert_eq!(read("gzip, br", &packed).await.unwrap(), b"text");
    assert_eq!(read("gzip, br", &packed[..packed.len() - 6]).await, None);
    assert_eq!(read("identity,identity,identity,identity,gzip,br", &packed).await, None);
}
