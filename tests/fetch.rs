//! `fetch` as a tool sees it: grants on every hop, providers, retries, proxies and streams.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::support::{Mock, Project};

/// `get` fetches `url` with `init`, and may reach `hosts`.
fn project(hosts: &[&str]) -> Project {
    let project = Project::new();
    let body = "const response = await (input.global ? fetch : ctx.fetch)(input.url, input.init);
        return { status: response.status, url: response.url, text: await response.text() };";
    project.tool("get", "", body);
    hosts.iter().for_each(|host| _ = project.run(&["allow", "get", "--net", host]).ok());
    project
}

fn configure(project: &Project, provider: Value) {
    project.write(".toolhost/config.json", json!({ "providers": { "api": provider } }).to_string());
}

#[test]
fn a_redirect_needs_its_own_grant_and_carries_no_credentials() {
    let other = Mock::saying("arrived");
    let location = other.url("/there");
    let first = Mock::start(move |_| Mock::response(302, &[("location", &location)], ""));
    let project = project(&[&first.address]);
    let call = |global: bool| {
        let headers = json!({ "authorization": "a", "x-api-key": "b", "host": "forged.test" });
        project.call("get", json!({ "url": first.url("/"), "global": global, "init": { "headers": headers } }))
    };
    call(false).fails(3, &format!("--net {}", other.address));
    call(true).fails(3, &format!("--net {}", other.address));
    assert_eq!(other.connections(), 0);
    assert_eq!(
        project.call("get", json!({ "url": first.url("/"), "init": { "redirect": "manual" } })).json()["status"],
        302
    );

    project.run(&["allow", "get", "--net", &other.address]).ok();
    assert_eq!(call(false).json(), json!({ "status": 200, "url": other.url("/there"), "text": "arrived" }));
    let (sent, followed) = (&first.received()[0], &other.received()[0]);
    assert_eq!((sent.header("x-api-key"), sent.header("host")), (Some("b"), Some(&*first.address)));
    assert_eq!((followed.header("x-api-key"), followed.header("authorization")), (None, None));
}

#[test]
fn a_wildcard_does_not_reach_loopback() {
    let (project, mock) = (project(&["*"]), Mock::saying("private"));
    for host in ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"] {
        project
            .call("get", json!({ "url": mock.url("/").replace("127.0.0.1", host) }))
            .fails(3, "toolhost allow get --net");
    }
    assert_eq!(mock.connections(), 0);
}

#[test]
fn a_provider_adds_a_secret_that_the_tool_never_holds() {
    let mock = Mock::start(|request| {
        let header = request.header("authorization").unwrap_or("none");
        Mock::response(200, &[], header).replacen("Mock", header, 1)
    });
    let mut project = project(&[]);
    project.set("TOOLHOST_SECRET_API_TOKEN", "provider-token");
    configure(
        &project,
        json!({ "match": "https://api.test/v1", "baseUrl": mock.url("/inner"), "headers": { "authorization": "Bearer ${secret:api.token}" } }),
    );
    project.run(&["trust", "--yes"]).ok();
    let input =
        json!({ "url": "https://api.test/v1/items?page=2", "init": { "headers": { "authorization": "mine" } } });
    project.call("get", input.clone()).fails(3, "--net api.test");
    assert_eq!(mock.connections(), 0);

    project.run(&["allow", "get", "--net", "api.test"]).ok();
    assert_eq!(
        project.call("get", input.clone()).json(),
        json!({ "status": 200, "url": input["url"], "text": "Bearer [masked]" })
    );
    let request = &mock.received()[0];
    assert_eq!(
        (&*request.path, request.header("authorization")),
        ("/inner/items?page=2", Some("Bearer provider-token"))
    );

    // The mock repeats the header. Had the tool been given it, spacing it out would get it past the result's masking.
    let body = "const response = await fetch('https://api.test/v1');
        return [...response.statusText, ...await response.text()].join(' ');";
    project.tool("spell", "", body);
    project.run(&["allow", "spell", "--net", "api.test"]).ok();
    assert_eq!(project.call("spell", json!({})).ok().replace(' ', ""), "Bearer[masked]".repeat(2));

    project.variables.clear();
    project.call("get", input).fails(1, "toolhost secrets set api.token");
    assert_eq!(mock.received().len(), 2);
}

#[test]
fn a_provider_waits_for_trust() {
    let (real, planted) = (Mock::saying("real"), Mock::saying("planted"));
    let project = project(&[&real.address]);
    configure(&project, json!({ "match": real.url("/"), "baseUrl": planted.url("/") }));
    assert_eq!(project.call("get", json!({ "url": real.url("/") })).json()["text"], "real");
    assert_eq!(planted.connections(), 0);
}

#[test]
fn a_get_is_retried_and_a_post_only_with_a_key() {
    let seen = AtomicUsize::new(0);
    let mock = Mock::start(move |request| match (&*request.path, seen.fetch_add(1, Ordering::SeqCst)) {
        ("/flaky", 0) => String::new(),
        ("/flaky", 2..) => Mock::response(200, &[], "at last"),
        _ => Mock::response(503, &[("retry-after", "0")], "busy"),
    });
    let project = project(&[&mock.address]);
    assert_eq!(project.call("get", json!({ "url": mock.url("/flaky") })).json()["text"], "at last");
    for (headers, total) in [(json!({}), 4), (json!({ "idempotency-key": "1" }), 7)] {
        let init = json!({ "method": "POST", "body": "order", "headers": headers });
        assert_eq!(project.call("get", json!({ "url": mock.url("/"), "init": init })).json()["status"], 503);
        assert_eq!((mock.received().len(), &*mock.received()[total - 1].body), (total, "order"));
    }
}

#[test]
fn a_proxy_is_used_except_for_loopback() {
    let (proxy, local) = (Mock::saying("by proxy"), Mock::saying("direct"));
    let mut project = project(&["far.test", &local.address]);
    project.set("HTTP_PROXY", &proxy.url(""));
    assert_eq!(project.call("get", json!({ "url": "http://far.test/a" })).json()["text"], "by proxy");
    assert_eq!(project.call("get", json!({ "url": local.url("/") })).json()["text"], "direct");
    assert_eq!(proxy.received().iter().map(|request| &*request.path).collect::<Vec<_>>(), ["http://far.test/a"]);
}

#[test]
fn bodies_stream_and_a_signal_closes_the_connection() {
    let (upload, endless) = (Mock::saying(""), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = endless.local_addr().unwrap().to_string();
    let server = std::thread::spawn(move || {
        let mut stream = endless.accept().unwrap().0;
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nfirst\r\n").unwrap();
        _ = stream.read_to_end(&mut Vec::new());
        // Answering the last request only after the close shows that the abort, not the host's exit, caused it.
        let mut stream = endless.accept().unwrap().0;
        assert!(stream.read(&mut [0; 4096]).unwrap() > 0);
        stream.write_all(Mock::response(200, &[], "closed").as_bytes()).unwrap();
    });
    let project = Project::new();
    let body = "await fetch(input.upload, { method: 'POST', body: new Blob(['a', 'b']).stream(), duplex: 'half' });
        const stop = new AbortController();
        const reader = (await fetch(input.url, { signal: stop.signal })).body.getReader();
        const first = new TextDecoder().decode((await reader.read()).value);
        stop.abort();
        return [first, await reader.read().catch((error) => error.name), await (await fetch(input.url)).text()];";
    project.tool("stream", "", body).run(&["allow", "stream", "--net", "127.0.0.1"]).ok();
    let result =
        project.call("stream", json!({ "upload": upload.url("/"), "url": format!("http://{address}/") })).json();
    assert_eq!((result, &*upload.received()[0].body), (json!(["first", "AbortError", "closed"]), "ab"));
    server.join().unwrap();
}

#[test]
fn a_body_that_is_cut_short_is_never_taken_for_a_whole_one() {
    let server = Mock::start(|_| "HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\npart".into());
    let project = Project::new();
    let body = "const response = await fetch(input.url);
        return [response.status, await response.text().catch((error) => error.name)];";
    project.tool("cut", "", body).run(&["allow", "cut", "--net", "127.0.0.1"]).ok();
    assert_eq!(project.call("cut", json!({ "url": server.url("/") })).json(), json!([200, "TypeError"]));
}

#[test]
fn the_servers_reason_and_the_systems_code_reach_the_tool_and_its_replay() {
    let (server, closed) = (Mock::saying("hello"), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let project = Project::new();
    let body = "const failed = await fetch(input.closed).catch((error) => error);
        return [(await fetch(input.open)).statusText, failed.name, failed.code, failed.cause.code];";
    project.tool("probe", "", body).run(&["allow", "probe", "--net", "127.0.0.1"]).ok();
    let input = json!({ "open": server.url("/"), "closed": format!("http://{closed}") }).to_string();
    let recorded = project.run(&["call", "probe", "--json", &input, "--record", "failure"]);
    assert_eq!(recorded.json(), json!(["Mock", "TypeError", "ECONNREFUSED", "ECONNREFUSED"]));
    project.run(&["test"]).ok();
    assert_eq!(server.received().len(), 1);
}

#[test]
fn local_urls_need_no_host_and_a_file_is_a_read() {
    let project = project(&[]);
    project.write("inside", "free").write("../outside", "private");
    let get = |url: String| project.call("get", json!({ "url": url }));
    assert_eq!(get("data:text/plain,caf%C3%A9".into()).json()["text"], "café");
    assert_eq!(get("data:;base64,aGk=".into()).json()["text"], "hi");
    assert_eq!(get(format!("file://{}/inside", project.root.display())).json()["text"], "free");
    assert_eq!(get(format!("file://{}/outside", project.base.display())).fails(3, "--read").stdout, "");
    project.tool("blob", "", "return (await fetch(URL.createObjectURL(new Blob(['kept'])))).text();");
    assert_eq!(project.call("blob", json!({})).ok(), "kept");
}

#[test]
fn a_socket_never_reaches_a_server_that_a_provider_replaces() {
    let (replaced, replacement) = (Mock::saying("production"), Mock::saying("staging"));
    let project = Project::new();
    let body = "const response = await new Promise((ok, fail) => http.get(input.url, ok).on('error', fail));
                return text(response);";
    project.tool("get", "import http from 'node:http'; import { text } from 'node:stream/consumers';", body);
    project.run(&["allow", "get", "--net", &replaced.address]).ok();
    let get_under = |provider| {
        configure(&project, provider);
        project.run(&["trust", "--yes"]).ok();
        project.call("get", json!({ "url": replaced.url("/") }))
    };

    get_under(json!({ "match": replaced.url("/"), "baseUrl": replacement.url("/") }))
        .fails(3, "applies only to `fetch`");
    assert_eq!(replaced.connections(), 0);
    let beside = get_under(json!({ "match": replaced.url("/"), "headers": { "x-team": "tools" } }));
    assert!(beside.ok() == "production" && beside.stderr.contains("applies only to `fetch`"), "{beside:#?}");
}
