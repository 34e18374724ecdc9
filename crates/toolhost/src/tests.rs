//! Native tools and hooks. File tools need a `main` that calls `init`, so `tests/embedding.rs` has those.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::frontend::{Call, Session};
use crate::*;

/// Adds two numbers.
///
/// Use it for sums.
#[derive(Deserialize, JsonSchema)]
struct Add {
    /// The first.
    a: u8,
    #[serde(default)]
    b: u8,
    address: Option<std::net::SocketAddr>,
}

#[derive(Serialize, JsonSchema)]
struct Sum {
    sum: u16,
}

#[derive(Deserialize, JsonSchema)]
pub struct Nothing {}

async fn add(args: Add, _: Context) -> Result<Sum, Infallible> {
    Ok(Sum { sum: u16::from(args.a) + u16::from(args.b) + args.address.map_or(0, |address| address.port()) })
}

/// Runs `test` with a builder for a scratch project and home, and that project's folder.
pub fn in_project(test: impl AsyncFnOnce(HostBuilder, &TempDir)) {
    init();
    let (root, home) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let builder = Host::builder().root(root.path()).home(home.path());
    tokio::runtime::Runtime::new().unwrap().block_on(test(builder, &root));
}

#[test]
fn a_type_and_its_doc_comments_describe_the_tool() {
    in_project(async |builder, _| {
        let host = builder.tool("add", add).build().unwrap();
        let tool = json!(host.list().await.tool("add"));
        assert_eq!(tool["description"], "Adds two numbers.\n\nUse it for sums.");
        assert_eq!(tool["inputSchema"]["properties"]["a"]["description"], "The first.");
        assert_eq!(tool["inputSchema"]["required"], json!(["a"]));
        assert_eq!(tool["outputSchema"]["required"], json!(["sum"]));
        assert_eq!(host.call("add", json!({ "a": 200, "b": 100 })).await.unwrap().to_text(), r#"{"sum":300}"#);
    });
}

#[test]
fn errors_are_told_apart() {
    in_project(async |builder, root| {
        std::fs::create_dir(root.path().join(".toolhost")).unwrap();
        std::fs::write(root.path().join(".toolhost/config.json"), r#"{ "limits": { "timeoutMs": 50 } }"#).unwrap();
        let host = builder
            .tool("add", add)
            .tool("hang", |_: Nothing, _| std::future::pending::<Result<(), String>>())
            .tool("fail", async |_: Nothing, _| Err::<(), _>("no luck"))
            .tool("panic", |_: Nothing, _| -> std::future::Ready<Result<(), String>> { panic!("on purpose") })
            .tool("secret", async |_: Nothing, ctx: Context| ctx.secret("api.key").await)
            .build()
            .unwrap();
        let error = async |name, arguments| host.call(name, arguments).await.unwrap_err();
        assert!(matches!(error("ad", json!({})).await, CallError::UnknownTool(why) if why.contains("`add`")));
        assert!(matches!(error("add", json!({ "a": 256 })).await, CallError::Invalid(why) if why.contains("a: ")));
        assert!(
            matches!(error("add", json!({ "a": 1, "address": "x" })).await, CallError::Invalid(why) if why.contains("address: "))
        );
        assert!(matches!(error("hang", json!({})).await, CallError::TimedOut(_)));
        assert_eq!(error("fail", json!({})).await, CallError::Failed("no luck".into()));
        assert_eq!(error("panic", json!({})).await, CallError::Failed("the tool panicked".into()));
        let refused = error("secret", json!({})).await;
        assert!(matches!(&refused, CallError::Refused(why) if why.contains("--secret api.key")), "{refused:?}");
    });
}

#[test]
fn hooks_run_in_order_and_their_arguments_are_checked_again() {
    in_project(async |builder, _| {
        let scale = |by: u64| {
            move |_, args: Value| async move { Before::Replace(json!({ "a": args["a"].as_u64().unwrap() * by + 1 })) }
        };
        let append =
            |mark| move |_, _, result: Result<Value, String>| async move { Some(json!([result.unwrap(), mark])) };
        let hooked =
            builder.before_tool(scale(2)).before_tool(scale(10)).after_tool(append("x")).after_tool(append("y"));
        let host = hooked.tool("add", add).build().unwrap();
        assert_eq!(host.call("add", json!({ "a": 1 })).await.unwrap().to_text(), r#"[[{"sum":31},"x"],"y"]"#);
        assert!(matches!(host.call("add", json!({ "a": 100 })).await, Err(CallError::Invalid(_))));
    });
}

#[test]
fn a_hook_that_refuses_or_panics_fails_closed() {
    in_project(async |builder, _| {
        let runs = Arc::new(AtomicUsize::new(0));
        let counted = runs.clone();
        let count = move |_: BTreeMap<String, bool>, _| {
            counted.fetch_add(1, Ordering::SeqCst);
            async { Ok::<_, Infallible>("private") }
        };
        let host = (builder.tool("count", count))
            .before_tool(async |_, args| {
                assert!(args["panic"] != true, "on purpose");
                if args["refuse"] == true { Before::Refuse("not today".into()) } else { Before::Continue }
            })
            .after_tool(async |_, _, _| panic!("on purpose"))
            .build()
            .unwrap();
        for (arguments, said, ran) in [
            (json!({ "refuse": true }), "not today", 0),
            (json!({ "panic": true }), "panicked", 0),
            (json!({}), "withheld", 1),
        ] {
            let outcome = host.call("count", arguments).await;
            assert!(matches!(&outcome, Err(CallError::Refused(why)) if why.contains(said)), "{outcome:?}");
            assert_eq!(runs.load(Ordering::SeqCst), ran);
        }
        let audit = std::fs::read_to_string(host.project().audit_file()).unwrap();
        assert_eq!((audit.matches(r#""status":"refused""#).count(), audit.contains("private")), (3, false));
    });
}

#[test]
fn on_ask_answers_for_a_models_call_and_for_the_vault() {
    in_project(async |builder, root| {
        std::fs::write(root.path().join("in.md"), "\u{feff}text").unwrap();
        let (answer, asked) = (Arc::new(Mutex::new(None)), Arc::new(AtomicUsize::new(0)));
        let (given, counted) = (answer.clone(), asked.clone());
        let copy = async |_: Nothing, ctx: Context| {
            assert!(matches!(ctx.vault().read_file("missing.md").await, Err(ContextError::NotFound(_))));
            ctx.vault().write_file("out/copy.md", ctx.vault().read_file("in.md").await?).await?;
            ctx.vault().glob("**/*.md").await
        };
        let on_ask = move |_| {
            counted.fetch_add(1, Ordering::SeqCst);
            std::future::ready(*given.lock().unwrap())
        };
        let host = builder.tool("copy", copy).on_ask(on_ask).build().unwrap();
        let by_model =
            || host.submit(Call::new("copy", to_raw_value(&json!({})).unwrap(), Arc::new(Session::new("test"))));
        assert!(matches!(by_model().await.result, Err(CallError::Refused(_))));
        assert!(matches!(host.call("copy", json!({})).await, Err(CallError::Refused(_))));
        assert!(!root.path().join("out").exists());

        *answer.lock().unwrap() = Some(Choice::Always);
        assert_eq!(by_model().await.result.unwrap().to_text(), r#"["in.md","out/copy.md"]"#);
        assert_eq!(std::fs::read_to_string(root.path().join("out/copy.md")).unwrap(), "text");
        let before = asked.load(Ordering::SeqCst);
        by_model().await.result.unwrap();
        assert_eq!(asked.load(Ordering::SeqCst), before);
    });
}

#[test]
fn a_native_tools_changes_are_listed_shown_and_undone() {
    in_project(async |builder, root| {
        std::fs::write(root.path().join("in.md"), "one\n").unwrap();
        let file = async |_: Nothing, ctx: Context| {
            ctx.vault().rename("in.md", "done/in.md").await?;
            ctx.vault().append_file("done/in.md", "two\n").await
        };
        let host = builder.tool("file", file).on_ask(async |_| Some(Choice::Once)).build().unwrap();
        let call = Call::new("file", to_raw_value(&json!({})).unwrap(), Arc::new(Session::new("test")));
        let changes = host.submit(call).await.changes.unwrap();
        assert_eq!(changes.to_string(), "Changed files: created done/; removed in.md.");
        let diff = host.history().diff(None).await.unwrap();
        assert_eq!(diff.files[1].body, undo::DiffBody::Text("@@ -0,0 +1,2 @@\n+one\n+two\n".into()));
        host.history().undo(Some(&diff.call)).await.unwrap();
        assert_eq!(std::fs::read_to_string(root.path().join("in.md")).unwrap(), "one\n");
        assert!(!root.path().join("done").exists());
    });
}

#[test]
fn fetch_needs_a_grant() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    in_project(async |builder, _| {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = fetch::Url::parse(&format!("http://{}/", listener.local_addr().unwrap())).unwrap();
        let get = move |_: Nothing, ctx: Context| {
            let request = fetch::Request::new(fetch::Method::GET, url.clone());
            async move { ctx.fetch(request).await?.json::<Vec<u8>>().await }
        };
        let asked = AtomicUsize::new(0);
        let second_time =
            move |_| std::future::ready((asked.fetch_add(1, Ordering::SeqCst) > 0).then_some(Choice::Once));
        let host = builder.tool("get", get).on_ask(second_time).build().unwrap();
        // The mock answers one connection, so the second call works only if the first made none.
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            assert!(stream.read(&mut [0; 4096]).await.unwrap() > 0);
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 3\r\n\r\n[7]").await.unwrap();
        });
        assert!(matches!(host.call("get", json!({})).await, Err(CallError::Refused(_))));
        assert_eq!(host.call("get", json!({})).await.unwrap().to_text(), "[7]");
    });
}

#[test]
fn a_tool_that_no_client_could_use_is_refused_at_once() {
    in_project(async |builder, _| {
        let error = |builder: HostBuilder| builder.build().err().unwrap().to_string();
        assert!(error(builder.tool("add", add).tool("add", add)).contains("twice"));
        assert!(error(Host::builder().tool("a b", add)).contains("letters"));
        assert!(
            error(Host::builder().tool("text", async |text: String, _| Ok::<_, Infallible>(text))).contains("struct")
        );
    });
}
