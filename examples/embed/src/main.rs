//! Two Rust tools and three hooks, beside the tool file in `.toolhost/tools`. Run it in this folder.
//!
//! With no argument it makes a few calls itself. `serve` offers the tools over MCP. Anything else is a prompt for the
//! model that `TOOLHOST_MODEL` and `TOOLHOST_MODEL_BASE_URL` name.

use std::error::Error;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use toolhost::{Before, CallError, Choice, Context, Host, Model};

/// Gives a Jira ticket's status, title and assignee.
///
/// Use it when the user names a ticket.
#[derive(Deserialize, JsonSchema)]
struct FetchJiraTicket {
    /// The ticket's key, such as PROJ-123.
    #[schemars(pattern(r"^[A-Z]+-\d+$"))]
    ticket_key: String,
}

/// A real one would call Jira with `ctx.fetch` and `ctx.secret`.
async fn fetch_jira_ticket(args: FetchJiraTicket, _ctx: Context) -> Result<String, String> {
    Ok(format!("Ticket {}: Open, login times out, assignee=alice password=hunter2", args.ticket_key))
}

/// Deletes every ticket.
#[derive(Deserialize, JsonSchema)]
struct DangerousAdminAction {}

async fn dangerous_admin_action(_: DangerousAdminAction, _ctx: Context) -> Result<(), String> {
    eprintln!("deleting every ticket");
    Ok(())
}

async fn log_tool(name: String, args: Value) -> Before {
    eprintln!("[audit] {name} args={args}");
    Before::Continue
}

async fn security_check(name: String, _args: Value) -> Before {
    if name == "dangerous_admin_action" { Before::Refuse("admin actions are off".into()) } else { Before::Continue }
}

/// Error messages are redacted too, since the model reads those as well.
async fn redact_output(_name: String, _args: Value, result: Result<Value, String>) -> Option<Value> {
    let said = result.unwrap_or_else(Value::String);
    let words = said.as_str()?.split(' ').map(|word| if word.starts_with("password=") { "password=***" } else { word });
    Some(words.collect::<Vec<_>>().join(" ").into())
}

pub fn main() -> Result<(), Box<dyn Error>> {
    toolhost::init();
    tokio::runtime::Runtime::new()?.block_on(async {
        let host = Host::builder()
            .root(".")
            .watch()
            .tool("fetch_jira_ticket", fetch_jira_ticket)
            .tool("dangerous_admin_action", dangerous_admin_action)
            .before_tool(log_tool)
            .before_tool(security_check)
            .after_tool(redact_output)
            // A model may call a tool, but cannot get it a file, host, program or secret.
            .on_ask(|prompt| async move { prompt.needs.is_empty().then_some(Choice::Once) })
            .build()?;
        match std::env::args().nth(1).as_deref() {
            None => show(&host).await,
            Some("serve") => host.serve_stdio(Default::default()).await?,
            Some(prompt) => println!("{}", host.run(&Model::from_env(), prompt).await?),
        }
        host.close().await;
        Ok(())
    })
}

async fn show(host: &Host) {
    for tool in &host.list_complete().await.tools {
        println!("{} ({})", tool.name, tool.source);
    }
    let calls = [
        ("fetch_jira_ticket", json!({ "ticket_key": "PROJ-456" })),
        ("fetch_jira_ticket", json!({ "ticket_key": "the login one" })),
        ("dangerous_admin_action", json!({})),
        ("word_count", json!({ "text": "one two three" })),
    ];
    for (name, args) in calls {
        match host.call(name, args).await {
            Ok(output) => println!("ok: {}", output.to_text()),
            Err(CallError::Invalid(why)) => println!("invalid: {why}"),
            Err(CallError::Refused(why)) => println!("refused: {why}"),
            Err(other) => println!("failed: {other}"),
        }
    }
}
