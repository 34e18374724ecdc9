//! `toolhost run`, against an endpoint that follows a script.

use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::{Mock, Project, eventually};

/// Gives these responses in turn.
fn endpoint(script: Vec<String>) -> Mock {
    let script = Mutex::new(script.into_iter());
    Mock::start(move |_| {
        script.lock().unwrap().next().unwrap_or_else(|| Mock::response(400, &[], "the script is over"))
    })
}

fn stream(deltas: &[Value], finish: Option<&str>) -> String {
    let choices = deltas
        .iter()
        .map(|delta| json!({ "delta": delta }))
        .chain(finish.map(|reason| json!({ "finish_reason": reason })));
    let events: String = choices.map(|choice| format!("data: {}\n\n", json!({ "choices": [choice] }))).collect();
    Mock::response(200, &[("content-type", "text/event-stream")], &(events + finish.map_or("", |_| "data: [DONE]\n\n")))
}

fn says(text: &str) -> String {
    stream(&text.split_inclusive(' ').map(|word| json!({ "content": word })).collect::<Vec<_>>(), Some("stop"))
}

/// The deltas of these calls, with their arguments in interleaved halves.
fn call_deltas(calls: &[(&str, &str)]) -> Vec<Value> {
    let halves = calls.iter().enumerate().map(|(index, (name, arguments))| {
        let (start, end) = arguments.split_at(arguments.len() / 2);
        let first =
            json!({ "index": index, "id": format!("id{index}"), "function": { "name": name, "arguments": start } });
        (first, json!({ "index": index, "function": { "arguments": end } }))
    });
    let (firsts, seconds): (Vec<_>, Vec<_>) = halves.unzip();
    firsts.into_iter().chain(seconds).map(|piece| json!({ "tool_calls": [piece] })).collect()
}

fn calls(calls: &[(&str, &str)]) -> String {
    stream(&call_deltas(calls), Some("tool_calls"))
}

fn project_for(model: &Mock) -> Project {
    let mut project = Project::new();
    project.set("TOOLHOST_MODEL", "small");
    project.set("TOOLHOST_MODEL_BASE_URL", &model.url("/v1/"));
    project.tool("echo", "", "return input;").run(&["allow", "echo"]).ok();
    project
}

fn request(model: &Mock, index: usize) -> Value {
    serde_json::from_str(&model.received()[index].body).unwrap()
}

/// What the tools told the model, as of its last request.
fn tool_results(model: &Mock) -> Vec<String> {
    let last = request(model, model.received().len() - 1);
    let results = last["messages"].as_array().unwrap().iter().filter(|message| message["role"] == "tool");
    results.map(|message| message["content"].as_str().unwrap().into()).collect()
}

#[test]
fn calls_run_side_by_side_and_the_answer_streams() {
    let model = endpoint(vec![calls(&[("meet", r#"{"n":1}"#), ("meet", r#"{"n":2}"#)]), says("They met, 好.")]);
    let project = project_for(&model);
    // Neither call ends until both have started.
    project.tool(
        "meet",
        "const waiting = [];",
        "await new Promise((go) => waiting.push(go) === 2 && waiting.forEach((each) => each())); return input.n;",
    );
    project.tool("hidden", "", "return 1;").run(&["deny", "hidden"]).ok();
    project.run(&["allow", "meet"]).ok();
    let run = project.run(&["run", "Meet", "--system", "Be brief"]);
    assert_eq!(run.ok(), "They met, 好.");
    assert!(run.stderr.contains(r#"[call] meet: {"n":1}"#) && run.stderr.contains("[result] meet: 2"), "{run:?}");

    let first = request(&model, 0);
    let offered: Vec<_> = first["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]["name"]).collect();
    assert_eq!((json!(offered), &first["model"]), (json!(["echo", "meet"]), &json!("small")));
    assert_eq!(
        first["messages"],
        json!([{ "role": "system", "content": "Be brief" }, { "role": "user", "content": "Meet" }])
    );
    assert_eq!(model.received()[0].path, "/v1/chat/completions");
    assert_eq!(request(&model, 1)["messages"][4], json!({ "role": "tool", "tool_call_id": "id1", "content": "2" }));
}

#[test]
fn mistakes_and_refusals_go_back_to_the_model() {
    let model = endpoint(vec![
        calls(&[("echo", r#"{"a": "#), ("echo", "[1]"), ("ecko", "{}"), ("new", "{}"), ("echo", "")]),
        says("Oh."),
    ]);
    let project = project_for(&model);
    project.tool("new", "", "console.log('it ran'); return 1;");
    let run = project.run(&["run", "Try"]);
    assert!(run.ok() == "Oh." && !run.stderr.contains("it ran"), "{run:?}");
    let expected = ["not valid JSON", "must be a JSON object", "Did you mean `echo`", "toolhost allow new", "{}"];
    assert!(
        tool_results(&model).len() == 5
            && tool_results(&model).iter().zip(expected).all(|(told, part)| told.contains(part)),
        "{:#?}",
        tool_results(&model)
    );
    assert_eq!(request(&model, 1)["messages"][1]["tool_calls"][0]["function"]["arguments"], "{}");
    assert_eq!(project.audit().len(), 5);
}

#[test]
fn calls_without_ids_or_indexes_are_understood() {
    let whole = |id: &str, arguments: Value| json!({ "tool_calls": [{ "id": id, "function": { "name": "echo", "arguments": arguments } }] });
    let model = endpoint(vec![
        stream(&[whole("", json!({ "n": 1 })), whole("b", json!(r#"{"n":2}"#))], Some("stop")),
        says("Done."),
    ]);
    project_for(&model).run(&["run", "Go"]).ok();
    assert_eq!(tool_results(&model), [r#"{"n":1}"#, r#"{"n":2}"#]);
}

#[test]
fn a_rate_limit_is_waited_out_a_few_times() {
    let limited = Mock::response(429, &[("retry-after", "0")], r#"{"error":{"message":"slow down"}}"#);
    let model = endpoint([vec![limited.clone(), says("At last.")], vec![limited; 9]].concat());
    let project = project_for(&model);
    assert_eq!(project.run(&["run", "Go"]).ok(), "At last.");
    project.run(&["run", "Go"]).fails(1, "429 Too Many Requests: slow down");
    assert_eq!(model.received().len(), 6);
}

fn event(chunk: Value) -> String {
    Mock::response(200, &[("content-type", "text/event-stream")], &format!(": waiting\n\ndata: {chunk}\n\n"))
}

#[test]
fn the_passing_errors_of_openrouter_and_gemini_are_retried() {
    let openrouter =
        json!({ "error": { "code": 429, "message": "Provider returned error", "metadata": { "raw": "busy" } } });
    let details = json!([{ "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "0.1s" }]);
    let gemini =
        json!([{ "error": { "code": 429, "message": "Quota", "status": "RESOURCE_EXHAUSTED", "details": details } }]);
    let model = endpoint(vec![
        event(json!({ "error": { "code": 502, "message": "Provider is down" } })),
        Mock::response(429, &[("retry-after", "0")], &openrouter.to_string()),
        Mock::response(429, &[], &gemini.to_string()),
        says("At last."),
    ]);
    let run = project_for(&model).run(&["run", "Go"]);
    assert_eq!(run.ok(), "At last.");
    let expected = [
        "[retry] in 2.0 s: 502 Bad Gateway: Provider is down",
        "[retry] in 0.0 s: 429 Too Many Requests: Provider returned error: busy",
        "[retry] in 0.1 s: 429 Too Many Requests: Quota",
    ];
    assert_eq!(run.stderr.lines().collect::<Vec<_>>(), expected);
}

#[test]
fn a_lasting_error_keeps_its_status_and_cause_and_is_not_retried() {
    let error =
        |code: Value| json!({ "error": { "code": code, "message": "No", "metadata": { "raw": { "why": 1 } } } });
    let json = [("content-type", "application/json")];
    let (script, said): (Vec<_>, Vec<_>) = [
        (Mock::response(400, &json, &error(json!(400)).to_string()), r#"400 Bad Request: No: {"why":1}"#),
        (Mock::response(200, &json, &error(json!(402)).to_string()), "402 Payment Required: No"),
        (Mock::response(429, &json, &error(json!("insufficient_quota")).to_string()), "429 Too Many Requests: No"),
        (Mock::response(503, &[("retry-after", "3600")], "Later"), "a pause of 3600 s"),
        (stream(&[], Some("function_call_filter: MALFORMED_FUNCTION_CALL")), "MALFORMED_FUNCTION_CALL"),
        (
            event(json!({ "choices": [{ "finish_reason": "stop", "native_finish_reason": "RECITATION" }] })),
            "RECITATION",
        ),
    ]
    .into_iter()
    .unzip();
    let model = endpoint(script);
    let project = project_for(&model);
    for part in &said {
        project.run(&["run", "Go"]).fails(1, part);
    }
    assert_eq!(model.received().len(), said.len());
}

#[test]
fn reasoning_is_asked_for_and_goes_back_whole() {
    let text = |text: &str, signature: Value| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
    let sealed = |data: &str| json!({ "type": "reasoning.encrypted", "index": 0, "id": "id0", "data": data });
    let pieces =
        [text("Let me ", Value::Null), text("see", Value::Null), text("", json!("s")), sealed("a"), sealed("b")];
    let deltas = pieces.iter().map(|piece| json!({ "reasoning_details": [piece] }));
    let deltas: Vec<_> = deltas.chain(call_deltas(&[("echo", "{}")])).collect();
    let model = endpoint(vec![stream(&deltas, Some("tool_calls")), says("Done.")]);
    project_for(&model).run(&["run", "Go", "--reasoning-effort", "none"]).ok();
    let second = request(&model, 1);
    assert_eq!(second["reasoning_effort"], "none");
    assert_eq!(
        second["messages"][1]["reasoning_details"],
        json!([text("Let me see", json!("s")), sealed("a"), sealed("b")])
    );
}

#[test]
fn a_page_in_place_of_an_answer_points_at_the_base_url() {
    let model = endpoint(vec![Mock::response(404, &[], "<html>Not here</html>")]);
    project_for(&model).run(&["run", "Go"]).fails(1, "check the base URL").fails(1, "Not here");
}

#[test]
fn a_broken_stream_fails_and_runs_none_of_its_calls() {
    let deltas = call_deltas(&[("echo", "{}")]);
    let whole = stream(&deltas, Some("tool_calls"));
    let cut = whole[..whole.find("finish_reason").unwrap()].to_owned();
    let failed = Mock::response(200, &[], "data: {\"error\":{\"message\":\"out of memory\"}}\n\n");
    let model = endpoint(vec![stream(&deltas, None), cut, stream(&deltas, Some("length")), failed]);
    let project = project_for(&model);
    for cause in ["ended early", "incomplete", "limit of tokens", "out of memory"] {
        project.run(&["run", "Go"]).fails(1, cause);
    }
    assert!(project.audit().is_empty());
}

#[test]
fn steps_are_bounded() {
    let model = endpoint(vec![calls(&[("echo", "{}")]); 9]);
    let project = project_for(&model);
    project.run(&["run", "Go", "--max-steps", "3"]).fails(1, "limit of 3 step");
    assert_eq!((model.received().len(), project.audit().len()), (3, 2));
}

#[test]
fn an_interrupt_cancels_and_audits_the_running_call() {
    let model = endpoint(vec![calls(&[("wait", "{}")])]);
    let project = project_for(&model);
    project.tool(
        "wait",
        "",
        "await ctx.vault.writeFile('began', ''); await new Promise((end) => setTimeout(end, 1e6));",
    );
    project.run(&["allow", "wait", "--write", "began"]).ok();
    let mut run = project.command(&["run", "Go"]).stderr(std::process::Stdio::null()).spawn().unwrap();
    eventually("the call begins", || project.root.join("began").exists().then_some(()));
    project.program("sh").args(["-c", &format!("kill -INT {}", run.id())]).status().unwrap();
    assert_eq!(run.wait().unwrap().code(), Some(1));
    assert_eq!((&project.audit().last().unwrap()["status"], model.received().len()), (&json!("cancelled"), 1));
}

#[test]
fn there_is_no_default_endpoint_and_a_key_goes_only_to_its_own() {
    let refusal = Mock::response(401, &[], r#"{"error":{"message":"bad key cody-key-0123456789"}}"#);
    let (cody, other) = (endpoint(vec![refusal]), endpoint(vec![says("Hi."), says("Hi.")]));
    let mut project = Project::new();
    project.set("OPENAI_BASE_URL", &other.url("/v1"));
    project.set("OPENAI_API_KEY", "for-openai");
    project.run(&["run", "Go", "--model", "m"]).fails(2, "TOOLHOST_MODEL_BASE_URL");
    assert_eq!(other.connections(), 0);

    project.set("CODY_MODEL", "qwen");
    project.set("CODY_MODEL_BASE_URL", &cody.url("/v1"));
    project.set("CODY_MODEL_API_KEY", "cody-key-0123456789");
    project.run(&["run", "Go"]).fails(1, "401 Unauthorized: bad key [masked]");
    assert_eq!(cody.received()[0].header("authorization"), Some("Bearer cody-key-0123456789"));
    project.run(&["run", "Go", "--base-url", &other.url("/v1")]).ok();
    project.run(&["run", "Go", "--base-url", &other.url("/v1"), "--api-key", "own"]).ok();
    let sent: Vec<_> =
        other.received().iter().map(|request| request.header("authorization").unwrap().to_owned()).collect();
    assert_eq!((json!(sent), &request(&other, 0)["model"]), (json!(["Bearer", "Bearer own"]), &json!("qwen")));
}
